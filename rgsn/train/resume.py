"""The state of unfinished training, saved now and then so that it can go on after a kill."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rgsn.errors import DataError
from rgsn.graph import store
from rgsn.graph.device import CPU
from rgsn.train.randomness import generator_states, set_generator_states

FORMAT = 1
EMBEDDING, TRAINING = "embedding", "training"  # the stages
SHORTEST_GAP = 2.0  # seconds between saves
GAP_IN_SAVES = 50  # so saving takes a fiftieth of the time at most
ASSUMED_SPEED = 1e9  # bytes a second, until a save has been timed

State = dict[str, Any]  # tensors and plain data


class Saver:
    """Each stage of training offers its state after every step, and asks for it when it starts.

    Args:
        path: None saves nothing.
        saved: what `read_state` gave, to go on from.
        every: seconds between saves. None keeps them rare enough to go unnoticed.
        device: the one that trains, whose generator is part of the state.
    """

    def __init__(
        self,
        path: Path | None = None,
        saved: State | None = None,
        every: float | None = None,
        device: torch.device = CPU,
    ) -> None:
        self.path, self.saved, self.every, self.device = path, saved, every, device
        self.latest = time.perf_counter()
        self.started = self.latest - (saved["seconds"] if saved else 0)
        self.cost: float | None = None

    @property
    def seconds(self) -> float:
        """The time spent on this run, in earlier processes too."""
        return time.perf_counter() - self.started

    def holds(self, stage: str) -> bool:
        """Whether there is a saved state of this stage to resume from."""
        return self.saved is not None and self.saved["stage"] == stage

    def take(self) -> State:
        """Hands over the saved state, and puts torch's generators where they were."""
        assert self.saved is not None
        saved, self.saved = self.saved, None  # which may be gigabytes
        set_generator_states(self.device, saved["generators"])
        return saved["state"]

    def offer(self, stage: str, state_of: Callable[[], State]) -> None:
        """Saves `state_of()` if a save is due."""
        if self.path is None or not self._due():
            return
        state, started = state_of(), time.perf_counter()
        if self.cost is None:
            tensors = [leaf for leaf in tree_leaves(state) if isinstance(leaf, Tensor)]
            self.cost = sum(tensor.nbytes for tensor in tensors) / ASSUMED_SPEED
            if not self._due():
                return
        about = {"stage": stage, "seconds": self.seconds}
        generators = generator_states(self.device)
        store.save_plain(self.path, FORMAT, about | {"state": state, "generators": generators})
        self.latest = time.perf_counter()
        self.cost = self.latest - started

    def _due(self) -> bool:
        gap = max(SHORTEST_GAP, GAP_IN_SAVES * (self.cost or 0))
        return time.perf_counter() - self.latest >= (gap if self.every is None else self.every)


def read_state(path: Path) -> State | None:
    """Opens a saved state; None if there is none."""
    if not path.exists():
        return None
    try:
        with store.opening(path, FORMAT, "a saved state") as stored:
            return {part: stored[part] for part in ("stage", "seconds", "state", "generators")}
    except DataError as error:
        raise DataError(f"{error} Delete it to train that run from its start.") from error
