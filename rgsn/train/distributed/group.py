"""The processes that train one network together under torchrun. Elsewhere, a group of one."""

import atexit
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rgsn.environment import under_torchrun
from rgsn.errors import RgsnError

Value = TypeVar("Value")

# The others may wait long for the first to download or save. torchrun notices one that dies.
PATIENCE = timedelta(days=1)


class ProcessGroup(NamedTuple):
    """This process's place among those of torchrun, and the collective operations."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone writes files."""
        return self.rank == 0

    def broadcast(self, value: Value) -> Value:
        """Returns rank 0's `value` in every process."""
        box = [value]
        self._together(dist.broadcast_object_list, box, 0, None, torch.device("cpu"))
        # A process that exits straight after a transfer can abort while gloo still holds it.
        # Not at exit itself: there a failed process would wait for the others for ever.
        if not torch.cuda.is_available():  # with NCCL, a barrier would have to guess its GPU
            self._together(dist.barrier)
        return box[0]

    def broadcast_tensor(self, tensor: Tensor) -> None:
        """Overwrites `tensor` with rank 0's."""
        self._together(dist.broadcast, tensor, 0)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sums `tensor` over the processes, in place."""
        self._together(dist.all_reduce, tensor)
        return tensor

    def all_gather(self, rows: Tensor, lengths: list[int]) -> list[Tensor]:
        """Returns every process's `rows`. `lengths` says how many each has."""
        parts = [rows.new_empty(max(lengths), *rows.shape[1:]) for _ in lengths]
        padding = rows.new_zeros(max(lengths) - len(rows), *rows.shape[1:])
        self._together(dist.all_gather, parts, torch.cat([rows, padding]))
        return [part[:length] for part, length in zip(parts, lengths, strict=True)]

    def _together(self, collective: Callable[..., Any], *arguments: Any) -> None:
        try:
            if self.size > 1:
                collective(*arguments)
        except RuntimeError as error:
            raise RgsnError(f"Process {self.rank} lost touch with the others: {error}") from error


def process_group() -> ProcessGroup:
    """This process's group. The first call under torchrun connects to the others."""
    if not under_torchrun():
        return ProcessGroup()
    if not dist.is_initialized():
        backends = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backends, timeout=PATIENCE)
        atexit.register(_leave)
    return ProcessGroup(dist.get_rank(), dist.get_world_size())


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
