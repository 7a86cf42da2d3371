"""Fused Adam, without `torch.optim.Adam`, whose first use spends a second on imports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.optim.adam import adam

from rgsn.ops import backend, cpu
from rgsn.ops.adamw import BETA1, BETA2
from rgsn.ops.cpu.launch import absent
from rgsn.settings import OptimizerSettings

PARTS = ("exp_avg", "exp_avg_sq", "step")


class Adam:
    """Adam or AdamW with an optional one-cycle schedule. Only `decayed` gets weight decay."""

    def __init__(
        self,
        decayed: list[Tensor],
        undecayed: list[Tensor],
        settings: OptimizerSettings,
        total_steps: int,
    ) -> None:
        self.settings, self.total_steps, self.steps = settings, total_steps, 0
        self.parameters, self.decayed = decayed + undecayed, len(decayed)
        self.state = [
            (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for p in self.parameters
        ]

    @property
    def lr(self) -> float:
        """This step's rate. One cycle rises from lr / 25 to lr in 5%, then falls to lr / 250."""
        if not self.settings.one_cycle:
            return self.settings.lr
        peak = max(0.05, 2 / (self.total_steps + 2)) * (self.total_steps + 1) - 1
        share = np.interp(self.steps, [0, peak, self.total_steps], [1 / 25, 1, 1 / 250])
        return self.settings.lr * float(share)

    def zero_grad(self) -> None:
        """Clears the gradients."""
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Updates the parameters. One without a gradient stays as it is."""
        settings, pairs = self.settings, list(zip(self.parameters, self.state, strict=True))
        groups = (pairs[: self.decayed], settings.weight_decay), (pairs[self.decayed :], 0.0)
        for group, decay in groups:
            if moved := [(p, p.grad, *state) for p, state in group if p.grad is not None]:
                self._update(decay, *map(list, zip(*moved, strict=True)))
        self.steps += 1

    def _update(
        self, decay: float, parameters: list[Tensor], grads: list[Tensor], *state: Any
    ) -> None:
        settings, lr, dtype = self.settings, self.lr, parameters[0].dtype
        plain = all(p.is_cpu and p.dtype == dtype and p.is_contiguous() for p in parameters)
        if plain and backend.use_cpu_kernel(parameters[0]):
            keep, penalty = (1 - lr * decay, 0.0) if settings.decoupled else (1.0, float(decay))
            rates = float(lr), penalty, (float(keep), float(settings.eps), BETA1, BETA2)
            cpu.adam(parameters, [g.contiguous() for g in grads], *state, absent(dtype), *rates)
            increment_version(parameters)
            return
        means, squares, steps = state
        adam(
            *(parameters, grads, means, squares, [], steps),
            fused=True,
            lr=lr,
            beta1=BETA1,
            beta2=BETA2,
            eps=settings.eps,
            weight_decay=decay,
            decoupled_weight_decay=settings.decoupled,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        """The state, laid out as torch's optimiser and scheduler lay out theirs."""
        state = {at: dict(zip(PARTS, parts, strict=True)) for at, parts in enumerate(self.state)}
        return {"adam": {"state": state}, "schedule": {"last_epoch": self.steps}}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        for at, parts in saved["adam"]["state"].items():
            for name, tensor in zip(PARTS, self.state[at], strict=True):
                tensor.copy_(parts[name])
        if self.settings.one_cycle:
            self.steps = saved["schedule"]["last_epoch"]
