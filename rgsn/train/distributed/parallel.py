"""The data-parallel step: a batch for each process, and one update by their mean gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from rgsn import ops
from rgsn.sampling import Request, Sampler
from rgsn.settings import TrainSettings
from rgsn.train.distributed.group import ProcessGroup
from rgsn.train.gpu.capture import runner_of
from rgsn.train.optimizer import Gradients, RowGradients
from rgsn.train.randomness import seeded
from rgsn.train.step import Step


class ParallelStep:
    """One step by the mean gradient of a batch in each process.

    Every process holds the whole network. Of a table, only the rows that were read are sent.
    """

    def __init__(
        self, step: Step, sampler: Sampler, train: TrainSettings, group: ProcessGroup
    ) -> None:
        self.optimizer, self.group, self.device = step.optimizer, group, step.labels.device
        self.gradients: Callable[[Request], tuple[Tensor, Gradients]]
        self.gradients = runner_of(step.gradients, step, sampler, train)
        for tensor in step.network.state_dict().values():
            group.broadcast_tensor(
                tensor
            )  # a GPU's sums, as in FT's start, differ in their last bits

    def __call__(self, requests: list[Request]) -> Tensor:
        """Returns the sum of the losses. At an epoch's end, some processes may have no request."""
        # All draw the same seeds and use one each, so the first's generator is the state of all.
        seeds, rank = torch.randint(2**32, (self.group.size,)).tolist(), self.group.rank
        loss = torch.zeros((), device=self.device)
        own = Gradients([None] * len(self.optimizer.shared), {})
        if rank < len(requests):
            with seeded(self.device, seeds[rank]):
                loss, own = self.gradients(requests[rank])
        loss, shared = self._mean_of_shared(loss, own.shared, len(requests))
        self.optimizer.apply(Gradients(shared, self._mean_of_rows(own.rows, len(requests))))
        return loss

    def _mean_of_shared(
        self, loss: Tensor, gradients: list[Tensor | None], batches: int
    ) -> tuple[Tensor, list[Tensor | None]]:
        """In one message. A parameter that no batch reaches keeps None, so that Adam skips it."""
        parameters = self.optimizer.shared
        reached = parameters[0].new_tensor([gradient is not None for gradient in gradients])
        parts = [loss.to(reached), reached] + [
            torch.zeros_like(parameter) if gradient is None else gradient
            for parameter, gradient in zip(parameters, gradients, strict=True)
        ]
        message = self.group.all_reduce(torch.cat([part.flatten() for part in parts]))
        loss, reached, *sums = message.split([part.numel() for part in parts])
        return loss[0].clone(), [
            total.view_as(parameter) / batches if count else None
            for parameter, total, count in zip(parameters, sums, reached.tolist(), strict=True)
        ]

    def _mean_of_rows(self, own: RowGradients, batches: int) -> RowGradients:
        tables, means = self.optimizer.all_tables, RowGradients()
        real = {name: _real_rows(*rows) for name, rows in own.items()}
        lengths = torch.zeros(len(tables), self.group.size, dtype=torch.int64)
        for index, name in enumerate(tables):
            lengths[index, self.group.rank] = len(real[name][0]) if name in real else -1
        for (name, table), counts in zip(
            tables.items(), self.group.all_reduce(lengths), strict=True
        ):
            if counts.max() < 0:  # this type does not reach the loss
                continue
            nothing = torch.empty(0, dtype=torch.int32), table.new_empty(0, table.shape[1])
            ids, gradients = (
                self.group.all_gather(part.to(self.device), counts.clamp(min=0).tolist())
                for part in real.get(name, nothing)
            )
            touched, places, _ = ops.unique(torch.cat(ids), len(table))
            total = gradients[0].new_zeros(len(touched), table.shape[1])
            # One process's rows at a time: they are distinct, so all add in the same order.
            for rows, gradient in zip(places.split(list(map(len, ids))), gradients, strict=True):
                total.index_add_(0, rows, gradient)
            means[name] = touched, total.div_(batches)
        return means


def _real_rows(ids: Tensor | None, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Without padding."""
    if ids is None:
        return torch.arange(len(gradient), dtype=torch.int32, device=gradient.device), gradient
    real = ids >= 0
    return (ids, gradient) if real.all() else (ids[real], gradient[real])
