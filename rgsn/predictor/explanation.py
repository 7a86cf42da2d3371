"""Which relations and neighbours drove one prediction."""

import functools
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import Relation
from rgsn.graph.schema import REVERSE
from rgsn.infer.occlusion import Omission
from rgsn.predictor.frames import ids_of
from rgsn.tasks import Task

SHOWN = 8  # relations, and neighbours


@dataclass(frozen=True)
class Explanation:
    """What drove one prediction. Print it, `draw` it, or read its two frames.

    A cause's `effect` is how far the label's log-odds fall without it: above 0, it spoke for it.
    For a number it is how far that falls, and `value_without` stands for `probability_without`.

    Attributes:
        node: the node's type and id, or its name.
        label: the class that is explained; None if a number is predicted.
        prediction: the label's probability, or the number.
        relations: a row for each column, relation or meta-path, with `relation`, `neighbours`,
            `effect` and `probability_without`.
        neighbours: a row for each neighbour, with `relation`, `type`, `id`, `name`, `effect` and
            `probability_without`.
    """

    node: str
    label: str | None
    prediction: float
    relations: pd.DataFrame
    neighbours: pd.DataFrame

    @staticmethod
    def of(
        dataset: Dataset,
        task: Task,
        node: int,
        omissions: list[Omission],
        outputs: Tensor,
        label: object,
    ) -> "Explanation":
        """From the node's `outputs`: first as they are, then under each omission."""
        name, odds = task.evidence(outputs, None if label is None else str(label))
        shown = (lambda value: value) if name is None else torch.sigmoid
        without = "value_without" if name is None else "probability_without"
        ids = functools.cache(functools.partial(ids_of, dataset))
        names = functools.cache(lambda t: dataset.names[t].text() if t in dataset.names else ids(t))
        relations, neighbours = [], []
        for (what, neighbour, count), rest in zip(omissions, odds[1:], strict=True):
            effects = float(odds[0] - rest), float(shown(rest))
            if isinstance(what, str) or neighbour is None:
                relations.append((_title(what), count, *effects))
            else:
                node_id = ids(what[0])[neighbour].as_py()
                shown_as = names(what[0])[neighbour].as_py()
                neighbours.append((_title(what), what[0], node_id, shown_as, *effects))
        return Explanation(
            f"{dataset.target} {names(dataset.target)[node]}",
            name,
            float(shown(odds[0])),
            ranked_frame(relations, "relation", "neighbours", "effect", without),
            ranked_frame(neighbours, "relation", "type", "id", "name", "effect", without),
        )

    @property
    def probability(self) -> float:
        """The probability of `label`."""
        return self.prediction

    @property
    def title(self) -> str:
        """The prediction, in words."""
        if self.label is None:
            return f"{self.node}: {self.prediction:,.6g}"
        return f"{self.node}: {self.label}, with probability {self.probability:.3f}"

    def __str__(self) -> str:
        counted = self.relations["neighbours"].any()
        named = (self.neighbours["name"] != self.neighbours["id"]).any()
        tables = (
            self.relations.drop(columns=[] if counted else "neighbours"),
            self.neighbours.drop(columns="id" if named else "name"),
        )
        parts = [self.title, *(_as_text(frame) for frame in tables if not frame.empty)]
        linked = self.relations["relation"][self.relations["neighbours"] > 0]
        if whole := [name for name in linked if name not in set(self.neighbours["relation"])]:
            parts.append(f"Too many neighbours to try one by one: {', '.join(whole)}.")
        return "\n\n".join(parts)

    def draw(self, path: Path | str) -> None:
        """Draws the strongest causes into `path`, which ends in .png or .pdf."""
        from rgsn.report import explanation  # brings in matplotlib

        if Path(path).suffix.lower() not in (".png", ".pdf"):
            raise SettingError(f"{path} must end in .png or .pdf.")
        relations, neighbours = _strongest(self.relations), _strongest(self.neighbours)
        names = neighbours["type"].astype(str) + " " + neighbours["name"].astype(str)
        explanation.draw(
            Path(path).expanduser(),
            self.title,
            list(zip(relations["relation"], relations["effect"], strict=True)),
            list(zip(neighbours["relation"], names, neighbours["effect"], strict=True)),
            "predicted value" if self.label is None else "log-odds",
        )


def _title(relation: Relation | str) -> str:
    """A relation as the user wrote it, whichever way the message runs."""
    if isinstance(relation, str):
        return relation
    source, name, target = relation
    if "/" in name:
        return name
    if name.startswith(REVERSE):
        source, name, target = target, name.removeprefix(REVERSE), source
    return f"{source} {name} {target}"


def ranked_frame(rows: list[tuple], *columns: str) -> pd.DataFrame:
    """A frame of causes, from the largest effect down."""
    frame = pd.DataFrame(rows, columns=list(columns))
    return frame.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def _as_text(frame: pd.DataFrame) -> str:
    text = _strongest(frame).to_string(index=False, float_format="{:.3f}".format)
    return text if len(frame) <= SHOWN else f"{text}\n… and {len(frame) - SHOWN:,} more"


def _strongest(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows with the largest effects, for or against, in the frame's order."""
    return frame.loc[frame["effect"].astype(float).abs().nlargest(SHOWN).index.sort_values()]
