"""Adam or AdamW over a network: replayed for its tables where that is exact, fused for the rest."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rgsn import ops
from rgsn.nn import Network
from rgsn.settings import OptimizerSettings


class Optimizer:
    def __init__(self, network: Network, settings: OptimizerSettings, total_steps: int) -> None:
        rates = settings.lr, settings.eps, settings.weight_decay
        # A replay assumes that a step without a gradient is the same whenever it is taken.
        self.constant = not settings.one_cycle and settings.clip is None
        replays = self.constant and (settings.decoupled or not settings.weight_decay)
        tables = network.inputs.tables if replays else {}
        self.tables = {name: ops.ReplayedAdamW(table, *rates) for name, table in tables.items()}
        self.clip, self.dense, undecayed = settings.clip, list[Tensor](), list[Tensor]()
        for name, parameter in network.named_parameters():
            if parameter.requires_grad and all(parameter is not t for t in tables.values()):
                self.dense.append(parameter)
                undecayed += [parameter] * (name.endswith("bias") and not settings.decay_biases)
        decayed = [p for p in self.dense if all(p is not other for other in undecayed)]
        groups: list[dict[str, Any]] = [
            {"params": decayed},
            {"params": undecayed, "weight_decay": 0.0},
        ]
        self.adam = torch.optim.Adam(
            groups,
            settings.lr,
            eps=settings.eps,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=settings.decoupled,
            fused=True,
            capturable=self.dense[0].is_cuda,
        )
        self.schedule = None
        if (
            settings.one_cycle
        ):  # from lr / 25 up to lr in a twentieth of the steps, down to lr / 250
            self.schedule = torch.optim.lr_scheduler.OneCycleLR(
                self.adam,
                settings.lr,
                total_steps + 1,
                pct_start=max(0.05, 2 / (total_steps + 2)),
                anneal_strategy="linear",
                cycle_momentum=False,
                final_div_factor=10,
            )

    def begin(self, nodes: Mapping[str, Tensor | None]) -> dict[str, Tensor]:
        """Clears the gradients. Returns the replayed tables' rows at `nodes`, to take theirs."""
        self.adam.zero_grad()
        return {
            name: self.tables[name].read(ids).requires_grad_()
            for name, ids in nodes.items()
            if name in self.tables
        }

    def step(self, nodes: Mapping[str, Tensor | None], rows: Mapping[str, Tensor]) -> None:
        if self.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.dense, self.clip)
        with warnings.catch_warnings():  # warm-up steps and overflowing batches run uncaptured
            warnings.filterwarnings("ignore", "This instance was constructed with capturable")
            self.adam.step()
        for name, read in rows.items():
            self.tables[name].step(nodes[name], gradient_of(read))
        if self.schedule is not None:
            self.schedule.step()

    def catch_up(self) -> None:
        """Brings every table row up to date. Needed before the network is evaluated or saved."""
        for table in self.tables.values():
            table.catch_up()


def gradient_of(leaf: Tensor) -> Tensor:
    assert leaf.grad is not None  # a batch holds only what reaches the loss
    return leaf.grad
