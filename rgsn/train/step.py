"""One optimiser step on one batch, with or without FLAG."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.graph import Batch
from rgsn.nn import Network
from rgsn.settings import OptimizerSettings, Tricks

NO_LABEL = -1


def batch_loss(
    network: Network,
    labels: Tensor,
    batch: Batch,
    table_rows: Mapping[str, Tensor],
    shift: Tensor | None,
) -> Tensor:
    if batch.seeds is not None:
        labels = torch.where(batch.seeds >= 0, labels[batch.seeds.clamp(min=0)], NO_LABEL)
    return F.cross_entropy(network(batch, table_rows, shift), labels, ignore_index=NO_LABEL)


class Step:
    """Nothing here waits for the device or changes shape, so a GPU can capture all of it."""

    def __init__(
        self, network: Network, labels: Tensor, optimizer: OptimizerSettings, tricks: Tricks
    ) -> None:
        self.network, self.labels, self.tricks = network, labels, tricks
        tables, rates = network.inputs.tables, asdict(optimizer)
        self.tables = {name: ops.ReplayedAdamW(table, **rates) for name, table in tables.items()}
        dense = [p for p in network.parameters() if all(p is not t for t in tables.values())]
        self.optimizer = torch.optim.AdamW(dense, **rates, fused=True, capturable=labels.is_cuda)

    def __call__(self, batch: Batch, loss_of: Callable[..., Tensor] = batch_loss) -> Tensor:
        """Returns the loss before the step."""
        read = {name: ids for name, ids in batch.nodes.items() if name in self.tables}
        rows = {name: self.tables[name].read(ids).requires_grad_() for name, ids in read.items()}

        def backward(shift: Tensor | None, share: float) -> Tensor:
            loss = loss_of(self.network, self.labels, batch, rows, shift) * share
            loss.backward()
            return loss.detach()

        self.optimizer.zero_grad()
        loss = self._flag(batch, backward) if self.tricks.flag else backward(None, 1.0)
        with warnings.catch_warnings():  # warm-up steps and overflowing batches run uncaptured
            warnings.filterwarnings("ignore", "This instance was constructed with capturable")
            self.optimizer.step()
        for name, ids in read.items():
            self.tables[name].step(ids, _gradient(rows[name]))
        return loss

    def catch_up(self) -> None:
        """Brings every table row up to date. Needed before the network is evaluated or saved."""
        for table in self.tables.values():
            table.catch_up()

    def _flag(self, batch: Batch, backward: Callable[[Tensor, float], Tensor]) -> Tensor:
        """FLAG (Kong et al., 2020): gradients add up while a shift of the input climbs the loss."""
        passes, stride = self.tricks.flag_passes, self.tricks.flag_step
        ids, like = batch.nodes[self.network.target], next(self.network.parameters())
        rows = len(self.labels if ids is None else ids)
        shift = ops.uniform(like, rows, self.network.inputs.width, stride).requires_grad_()
        loss = backward(shift, 1 / passes)
        for _ in range(passes - 1):
            shift = shift.detach().add_(_gradient(shift).sign_(), alpha=stride).requires_grad_()
            loss = loss + backward(shift, 1 / passes)
        return loss


def _gradient(leaf: Tensor) -> Tensor:
    assert leaf.grad is not None  # a batch holds only what reaches the loss
    return leaf.grad
