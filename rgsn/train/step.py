"""One optimiser step on one batch, with or without FLAG."""

from collections.abc import Callable

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Batch
from rgsn.models import Network
from rgsn.tasks import Task
from rgsn.train.loss import batch_loss
from rgsn.train.optimizer import Gradients, Optimizer, gradient_of


class Step:
    """Called on a batch, it updates the network once by the task's loss.

    Nothing here waits for the device or changes shape, so a GPU can capture it.

    Args:
        labels: for every target node, the label that it is trained on, or `task.unknown`.
    """

    def __init__(self, network: Network, task: Task, labels: Tensor, optimizer: Optimizer) -> None:
        self.network, self.task, self.labels, self.optimizer = network, task, labels, optimizer
        self.tricks = network.tricks

    @property
    def capturable(self) -> bool:
        """Whether this step can be recorded as a CUDA graph.

        It cannot if a shape depends on the data (per-edge attention), or if it needs the CPU
        (a learning-rate schedule, gradient clipping, features in host memory).
        """
        on_device = self.network.inputs.compute_device is None
        return self.network.layers[0].capturable and on_device and self.optimizer.constant

    def __call__(self, batch: Batch, loss_of: Callable[..., Tensor] = batch_loss) -> Tensor:
        """Takes the step, and returns the loss before it."""
        loss, rows = self._backward(batch, loss_of)
        self.optimizer.step(batch.nodes, rows)
        return loss

    def gradients(
        self, batch: Batch, loss_of: Callable[..., Tensor] = batch_loss
    ) -> tuple[Tensor, Gradients]:
        """The loss and its gradients, without a step."""
        loss, rows = self._backward(batch, loss_of)
        return loss, self.optimizer.gradients(batch.nodes, rows)

    def _backward(
        self, batch: Batch, loss_of: Callable[..., Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        rows = self.optimizer.begin(batch.nodes)

        def backward(shift: Tensor | None, share: float) -> Tensor:
            loss = loss_of(self.network, self.task, self.labels, batch, rows, shift)
            loss = loss if share == 1 else loss * share
            loss.backward()
            return loss.detach()

        if not self.tricks.flag:
            return backward(None, 1.0), rows
        return self._flag(batch, backward, [*self.optimizer.dense, *rows.values()]), rows

    def _flag(
        self, batch: Batch, backward: Callable[[Tensor, float], Tensor], leaves: list[Tensor]
    ) -> Tensor:
        """FLAG (Kong et al., 2020): gradients add up while a shift of the input climbs the loss."""
        passes, stride = self.tricks.flag_passes, self.tricks.flag_step
        ids, like = batch.nodes[self.network.target], self.optimizer.shared[0]
        rows = len(self.labels if ids is None else ids)
        shift, losses = ops.uniform(like, rows, self.network.inputs.width, stride), []
        earlier: list[Tensor | None] = [None] * len(leaves)
        for _ in range(passes - 1):
            losses.append(backward(shift.requires_grad_(), 1 / passes))
            shift = ops.flag_ascent(shift.detach(), gradient_of(shift), stride)
            earlier = _take_gradients(leaves, earlier)
        loss = sum(losses, backward(shift, 1 / passes))
        for leaf, total in zip(leaves, _take_gradients(leaves, earlier), strict=True):
            leaf.grad = total
        return loss


def _take_gradients(leaves: list[Tensor], earlier: list[Tensor | None]) -> list[Tensor | None]:
    """Clears the leaves' gradients, and returns them plus the `earlier` ones.

    That takes one call, where autograd would make one for each leaf.
    """
    pairs = [(old, leaf.grad) for old, leaf in zip(earlier, leaves, strict=True)]
    if both := [(old, new) for old, new in pairs if old is not None and new is not None]:
        torch._foreach_add_(*map(list, zip(*both, strict=True)))
    for leaf in leaves:
        leaf.grad = None
    return [new if old is None else old for old, new in pairs]
