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
        leaves = [*self.optimizer.dense, *rows.values()]

        def backward(shift: Tensor | None, share: float) -> Tensor:
            loss = loss_of(self.network, self.task, self.labels, batch, rows, shift)
            loss = loss if share == 1 else loss * share
            _add_gradients(loss, leaves)
            return loss.detach()

        return self._flag(batch, backward) if self.tricks.flag else backward(None, 1.0), rows

    def _flag(self, batch: Batch, backward: Callable[[Tensor, float], Tensor]) -> Tensor:
        """FLAG (Kong et al., 2020): gradients add up while a shift of the input climbs the loss."""
        passes, stride = self.tricks.flag_passes, self.tricks.flag_step
        ids, like = batch.nodes[self.network.target], self.optimizer.shared[0]
        rows = len(self.labels if ids is None else ids)
        shift, losses = ops.uniform(like, rows, self.network.inputs.width, stride), []
        for _ in range(passes - 1):
            losses.append(backward(shift.requires_grad_(), 1 / passes))
            shift = ops.flag_ascent(shift.detach(), gradient_of(shift), stride)
        return sum(losses, backward(shift, 1 / passes))


def _add_gradients(loss: Tensor, leaves: list[Tensor]) -> None:
    """`loss.backward()`, but adds to the earlier gradients in one call, not in one for each."""
    earlier = [(leaf, total) for leaf in leaves if (total := leaf.grad) is not None]
    earlier = [pair for pair in earlier if pair[0].device == loss.device]  # not a table on the host
    for leaf, _ in earlier:
        leaf.grad = None
    loss.backward()
    if earlier:
        torch._foreach_add_([total for _, total in earlier], [gradient_of(p) for p, _ in earlier])
    for leaf, total in earlier:
        leaf.grad = total
