"""Which nodes, attributes and edges a graph may have."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgsn.graph import Relation
from rgsn.rewrite.errors import RuleError

Slot = tuple[str, str]  # node type, attribute name


class Attribute(NamedTuple):
    """The type of an attribute: its dtype, and the shape of one node's value."""

    dtype: torch.dtype
    shape: tuple[int, ...] = ()

    @staticmethod
    def of(values: Tensor) -> "Attribute":
        """The type of a tensor that has one row for each node."""
        return Attribute(values.dtype, tuple(values.shape[1:]))

    @property
    def kind(self) -> str:
        if self.dtype == torch.bool:
            return "bool"
        if self.dtype.is_complex:
            return "complex"
        return "float" if self.dtype.is_floating_point else "int"

    def accepts(self, other: "Attribute") -> bool:
        """Whether `other` can be stored here: an int as a float, a scalar as a vector."""
        fits = other.kind == self.kind or (other.kind, self.kind) == ("int", "float")
        return fits and other.shape in (self.shape, ())

    def rows(self, values: Tensor, count: int, what: str) -> Tensor:
        """Casts and broadcasts `values` to `count` rows of this type. Errors name `what`."""
        if values.dtype == self.dtype and values.shape == (count, *self.shape):
            return values
        found = Attribute.of(values)
        if not self.accepts(found):
            raise RuleError(f"{what} is {self}, but is given {found}.")
        if values.dim() and len(values) not in (1, count):
            raise RuleError(f"{what} needs {count:,} values, but is given {len(values):,}.")
        if found.shape != self.shape:
            values = values.reshape(-1, *[1] * len(self.shape))
        return values.to(self.dtype).expand(count, *self.shape)

    def read(self, given: Any, what: str) -> Tensor:
        """Copies a user's value, or sequence of values, to a tensor with a row for each."""
        try:
            values = (
                given.clone() if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
            )
        except (TypeError, ValueError):
            raise RuleError(f"{what} is {self}, but is given {given!r:.40}.") from None
        if not values.numel():
            values = values.to(self.dtype)  # an empty list has no type of its own
        return values.cpu()[None] if values.dim() <= len(self.shape) else values.cpu()

    def __str__(self) -> str:
        return self.kind + (str(list(self.shape)) if self.shape else "")


SCALARS = {
    "bool": Attribute(torch.bool),
    "int": Attribute(torch.int64),
    "float": Attribute(torch.float64),
}


def vector(width: int, dtype: torch.dtype = torch.float64) -> Attribute:
    """The type of an attribute that holds `width` numbers of this `dtype`."""
    return Attribute(dtype, (width,))


class TypeGraph:
    """The schema of a graph. Its look-ups raise `RuleError` for an unknown name.

    Args:
        nodes: each node type's attributes, as name: `bool`, `int`, `float` or `vector(width)`.
        edges: the edge types, each as (source type, name, target type).
    """

    def __init__(
        self, nodes: Mapping[str, Mapping[str, type | Attribute]], edges: Iterable[Relation] = ()
    ) -> None:
        self.nodes = {
            node_type: {name: _attribute(node_type, name, kind) for name, kind in kinds.items()}
            for node_type, kinds in nodes.items()
        }
        self.edges = tuple(dict.fromkeys((source, name, target) for source, name, target in edges))
        for source, _, target in self.edges:
            self.attributes(source)
            self.attributes(target)

    def attributes(self, node_type: str) -> dict[str, Attribute]:
        if node_type not in self.nodes:
            raise RuleError(f"There is no node type {node_type}. {choices(self.nodes)}")
        return self.nodes[node_type]

    def attribute(self, node_type: str, name: str) -> Attribute:
        known = self.attributes(node_type)
        if name not in known:
            raise RuleError(f"{node_type} has no attribute {name}. {choices(known)}")
        return known[name]

    def relation(self, edge: str | Relation) -> Relation:
        """Looks up an edge type. Its name alone will do where no other shares it."""
        found = [relation for relation in self.edges if edge in (relation, relation[1])]
        if len(found) != 1:
            problem = "is ambiguous" if found else "does not exist"
            listed = choices(map(str, found or self.edges))
            raise RuleError(f"The edge type {edge} {problem}. {listed}")
        return found[0]

    def includes(self, other: "TypeGraph") -> bool:
        """Whether every node type, attribute and edge type of `other` is here too."""
        return other is self or (
            set(other.edges) <= set(self.edges)
            and all(
                name in self.nodes and kinds.items() <= self.nodes[name].items()
                for name, kinds in other.nodes.items()
            )
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeGraph) and self.includes(other) and other.includes(self)

    def __repr__(self) -> str:
        return f"TypeGraph({', '.join([*self.nodes, *map(arrow, self.edges)])})"


def arrow(relation: Relation) -> str:
    return "{} -{}-> {}".format(*relation)


def choices(names: Iterable[str]) -> str:
    listed = ", ".join(names)
    return f"Choose from: {listed}." if listed else "There are none."


def _attribute(node_type: str, name: str, kind: type | Attribute) -> Attribute:
    if isinstance(kind, Attribute):
        return kind
    if kind not in (bool, int, float):
        raise RuleError(f"{node_type}.{name} must be bool, int, float or vector(n), not {kind!r}.")
    return SCALARS[kind.__name__]
