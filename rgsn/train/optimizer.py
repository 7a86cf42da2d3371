"""Adam or AdamW over a network: replayed for its tables where that is exact, fused for the rest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rgsn import ops
from rgsn.models import Network
from rgsn.settings import OptimizerSettings
from rgsn.train.adam import Adam

RowGradients = dict[str, tuple[Tensor | None, Tensor]]  # by table: ids (None: all), their gradient


class Gradients(NamedTuple):
    """One batch's gradients, in the form that data-parallel processes exchange."""

    shared: list[Tensor | None]  # of `Optimizer.shared`
    rows: RowGradients


class Optimizer:
    """Updates a network's parameters.

    A batch reads few rows of a learned table. Where that is exact, a row replays the steps that
    it missed when it is next read, so a step costs no pass over the whole table.
    """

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
        self.all_tables = network.inputs.tables
        self.shared = [p for p in self.dense if all(p is not t for t in self.all_tables.values())]
        decayed = [p for p in self.dense if all(p is not other for other in undecayed)]
        self.adam = Adam(decayed, undecayed, settings, total_steps)

    def begin(self, nodes: Mapping[str, Tensor | None]) -> dict[str, Tensor]:
        """Clears the gradients. Returns the replayed tables' rows at `nodes`, to take theirs."""
        self.adam.zero_grad()
        return {
            name: self.tables[name].read(ids).to(self.shared[0].device).requires_grad_()
            for name, ids in nodes.items()
            if name in self.tables
        }

    def step(self, nodes: Mapping[str, Tensor | None], rows: Mapping[str, Tensor]) -> None:
        """Updates everything by its gradient. `rows` is what `begin` returned for `nodes`."""
        self._update({name: (nodes[name], gradient_of(read)) for name, read in rows.items()})

    def gradients(
        self, nodes: Mapping[str, Tensor | None], rows: Mapping[str, Tensor]
    ) -> Gradients:
        """The gradients that `step` would apply, without the table rows that were not read."""
        found: RowGradients = {name: (nodes[name], gradient_of(rows[name])) for name in rows}
        for name, table in self.all_tables.items():
            if table.grad is not None:
                ids = nodes[name]
                read = table.grad if ids is None else table.grad[ids.clamp(min=0).to(table.device)]
                found[name] = ids, read.to(self.shared[0].device)
        return Gradients([parameter.grad for parameter in self.shared], found)

    def apply(self, gradients: Gradients) -> None:
        """Takes a step by these gradients instead of the network's own."""
        self.adam.zero_grad()
        for parameter, gradient in zip(self.shared, gradients.shared, strict=True):
            parameter.grad = gradient
        for name, (ids, gradient) in gradients.rows.items():
            if name not in self.tables:
                table = self.all_tables[name]
                table.grad = torch.zeros_like(table)
                table.grad[slice(None) if ids is None else ids.to(table.device)] = gradient.to(
                    table
                )
        self._update({name: rows for name, rows in gradients.rows.items() if name in self.tables})

    def _update(self, rows: RowGradients) -> None:
        if self.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.dense, self.clip)
        self.adam.step()
        for name, (ids, gradient) in rows.items():
            self.tables[name].step(ids, gradient)

    def catch_up(self) -> None:
        """Brings every table row up to date. Needed before the network is evaluated or saved."""
        for table in self.tables.values():
            table.catch_up()

    def state_dict(self) -> dict[str, Any]:
        """The state. Table rows are not caught up first, which would change their last bits."""
        tables = {name: table.state for name, table in self.tables.items()}
        return self.adam.state_dict() | {"tables": tables}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        self.adam.load_state_dict(state)
        for name, table in self.tables.items():
            for tensor, saved in zip(table.state, state["tables"][name], strict=True):
                tensor.copy_(saved)


def gradient_of(leaf: Tensor) -> Tensor:
    """The gradient of `leaf`; zeros if it did not reach the loss, as without an own term."""
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
