"""Combination across relations: how much each relation counts for a node type."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPS = 1e-5  # is added to the lengths in SIM's cosines


class Across(nn.Module):
    """Weighs the relations into a node type. Subclass it and write `forward`.

    The weights come from statistics that add up over the targets, so that they can be gathered a
    chunk of targets at a time. Padding's messages are zero.
    """

    weighted = True

    def __init__(self, width: int, relations: int) -> None:
        """`width` is that of the messages; `relations` counts all of the schema's."""
        super().__init__()
        self.relations = relations

    @property
    def sums_messages(self) -> bool:
        """Whether the statistics are the messages' plain sums, which commute with a linear map."""
        return type(self).statistics is Across.statistics

    def statistics(self, messages: list[Tensor]) -> Tensor:
        """From one (targets, width) matrix for each incoming relation; by default their sums."""
        return torch.stack([message.sum(0) for message in messages])

    def statistics_of(self, messages: Tensor | list[Tensor]) -> Tensor:
        """`statistics`, also of messages that come as one (relations, targets, width) tensor."""
        stacked = isinstance(messages, Tensor) and self.sums_messages
        return cast(Tensor, messages).sum(1) if stacked else self.statistics(list(messages))

    def forward(self, means: Tensor) -> Tensor:
        """The statistics, divided by the number of targets → (incoming relations,)."""
        raise NotImplementedError


class Sum(Across):
    """R-GCN's plain sum."""

    weighted = False


class Sim(Across):
    """SIM (Wu et al., 2021, eq. 15-19): β = softmax over r of cos(p_r, q).

    p_r is relation r's mean message and q the mean of the p_r. As in the authors' code, relations
    that do not reach this type stay in q and in the softmax, with p_r = 0.
    """

    def forward(self, means: Tensor) -> Tensor:
        centre = means.sum(0) / self.relations
        scores = (_direction(means) * _direction(centre)).sum(-1)
        return F.pad(scores, (0, self.relations - len(means))).softmax(0)[: len(means)]


def _direction(x: Tensor) -> Tensor:
    return x / (torch.linalg.vector_norm(x, dim=-1, keepdim=True) + EPS)


ACROSS: dict[str, type[Across]] = {"sum": Sum, "sim": Sim}
