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
from rgsn.infer.occlusion import MOST_NEIGHBOURS, Omission
from rgsn.paths.features import ITSELF
from rgsn.predictor.frames import ids_of

SHOWN = 8  # relations, and neighbours


@dataclass(frozen=True)
class Explanation:
    """`effect` is how far the label's log-odds fall without a cause: above 0, it spoke for it."""

    node: str
    label: str
    probability: float
    relations: pd.DataFrame  # relation, neighbours, effect, probability_without
    neighbours: pd.DataFrame  # relation, type, id, effect, probability_without

    @staticmethod
    def of(
        dataset: Dataset,
        node: str,
        logits: Tensor,
        omissions: list[Omission],
        without: Tensor,
        degrees: dict[Relation, int],
        label: object = None,
    ) -> "Explanation":
        outputs = torch.cat([logits[None], without]).cpu()
        name, odds = dataset.task.evidence(outputs, None if label is None else str(label))
        ids = functools.cache(functools.partial(ids_of, dataset))
        relations, neighbours = [], []
        for (what, neighbour), rest in zip(omissions, odds[1:], strict=True):
            effects = float(odds[0] - rest), float(rest.sigmoid())
            if isinstance(what, str):
                relations.append((what, 0, *effects))
            elif neighbour is None:
                relations.append((_title(what), degrees[what], *effects))
            else:
                neighbours.append(
                    (_title(what), what[0], ids(what[0])[neighbour].as_py(), *effects)
                )
        return Explanation(
            f"{dataset.target} {node}",
            name,
            float(odds[0].sigmoid()),
            _ranked(relations, "relation", "neighbours"),
            _ranked(neighbours, "relation", "type", "id"),
        )

    @property
    def title(self) -> str:
        return f"{self.node}: {self.label}, with probability {self.probability:.3f}"

    def __str__(self) -> str:
        counted = self.relations["neighbours"].any()
        tables = self.relations.drop(columns=[] if counted else "neighbours"), self.neighbours
        parts = [self.title, *(_as_text(frame) for frame in tables if not frame.empty)]
        if (self.relations["neighbours"] > MOST_NEIGHBOURS).any():
            parts.append(
                f"A relation with over {MOST_NEIGHBOURS:,} neighbours is tried as a whole."
            )
        return "\n\n".join(parts)

    def draw(self, path: Path | str) -> None:
        """As PNG or PDF."""
        from rgsn.report import explanation  # brings in matplotlib

        if Path(path).suffix.lower() not in (".png", ".pdf"):
            raise SettingError(f"{path} must end in .png or .pdf.")
        relations, neighbours = _strongest(self.relations), _strongest(self.neighbours)
        names = neighbours["type"].astype(str) + " " + neighbours["id"].astype(str)
        explanation.draw(
            Path(path).expanduser(),
            self.title,
            list(zip(relations["relation"], relations["effect"], strict=True)),
            list(zip(neighbours["relation"], names, neighbours["effect"], strict=True)),
        )


def _title(relation: Relation) -> str:
    """As the user wrote it, whichever way the message runs."""
    source, name, target = relation
    if name == ITSELF:
        return "own features"
    if "/" in name:
        return name
    if name.startswith(REVERSE):
        source, name, target = target, name.removeprefix(REVERSE), source
    return f"{source} {name} {target}"


def _ranked(rows: list[tuple], *columns: str) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*columns, "effect", "probability_without"])
    return frame.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def _as_text(frame: pd.DataFrame) -> str:
    text = _strongest(frame).to_string(index=False, float_format="{:.3f}".format)
    return text if len(frame) <= SHOWN else f"{text}\n… and {len(frame) - SHOWN:,} more"


def _strongest(frame: pd.DataFrame) -> pd.DataFrame:
    """For or against, in the frame's order."""
    return frame.loc[frame["effect"].astype(float).abs().nlargest(SHOWN).index.sort_values()]
