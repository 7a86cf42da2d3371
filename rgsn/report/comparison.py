"""A sweep's cells side by side, and the folder that keeps them with their records."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from rgsn.errors import DataError
from rgsn.files import write_text
from rgsn.records import Record, check_format
from rgsn.report import results
from rgsn.report.cells import Cell, latest
from rgsn.report.spec import Contrast

FORMAT = 1
MANIFEST = "comparison.json"
CURVES = ("train_loss", "valid_accuracy")  # all of the history that a comparison keeps
FIRST, ALL = "first", "all"


@dataclass
class Design:
    """What to compare, and in which words."""

    title: str = "Comparison"
    metric: str = "test_accuracy"
    against: str = FIRST  # or ALL, or a row's number
    marks: dict[str, str] = field(default_factory=dict)  # a name → a factor that is off, then on
    labels: dict[str, str] = field(default_factory=dict)  # a level → its words
    contrasts: list[Contrast] = field(default_factory=list)  # between levels; replace `against`
    notes: list[str] = field(default_factory=list)
    notes_on: dict[str, list[str]] = field(default_factory=dict)  # by data set


@dataclass(frozen=True)
class Comparison:
    design: Design
    cells: list[Cell]

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells for record in cell.records]

    @property
    def dataset(self) -> str:
        return self.records[0].data["name"]

    @property
    def data_title(self) -> str:
        return results.data_title(self.dataset, self.records)

    @property
    def factors(self) -> dict[str, list[str]]:
        """Each with its levels, in the cells' order."""
        return {
            factor: list(dict.fromkeys(cell.levels[factor] for cell in self.cells))
            for factor in self.cells[0].levels
        }

    @property
    def marks(self) -> dict[str, str]:
        """The names of the factors that are switches."""
        factors = self.factors
        return {f: mark for mark, f in self.design.marks.items() if len(factors.get(f, ())) == 2}

    @property
    def names(self) -> dict[str, str]:
        """Of each factor: its mark, or the end of the option's name if no other ends so."""
        ends = {f: f.removesuffix(".name").rpartition(".")[2] for f in self.cells[0].levels}
        uses = Counter(ends.values())
        return {f: end if uses[end] == 1 else f for f, end in ends.items()} | self.marks

    @property
    def labels(self) -> list[str]:
        factors, names, marks, words = self.factors, self.names, self.marks, self.design.labels

        def label(levels: dict[str, str]) -> str:
            on = [mark for f, mark in marks.items() if levels[f] == factors[f][1]]
            rest = [
                words.get(level, level if names[f] in ("model", "row") else f"{names[f]}={level}")
                for f, level in levels.items()
                if f not in marks
            ]
            return ", ".join([*rest, *[" + ".join(on) or "none"] * bool(marks)])

        return [label(cell.levels) for cell in self.cells]

    def store(self, folder: Path) -> None:
        """Records lie under their recipe, so a manifest can never point at another cell's."""
        runs = {
            cell.records[0].recipe: [_compact(record) for record in cell.records]
            for cell in self.cells
            if cell.records
        }
        cells = [
            {"levels": levels, "recipe": records[0].recipe if records else None}
            for levels, records in self.cells
        ]
        manifest = {"format": FORMAT, "design": asdict(self.design), "cells": cells}
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")
        results.store(folder, runs)

    @staticmethod
    def read(folder: Path) -> "Comparison":
        path = folder / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            check_format(path, manifest["format"], FORMAT)
            design = Design(**manifest["design"])
            design.contrasts = [Contrast(**one) for one in manifest["design"]["contrasts"]]
            cells = [
                Cell(cell["levels"], _records(folder / "records" / str(cell["recipe"])))
                for cell in manifest["cells"]
            ]
            if not any(cell.records for cell in cells):
                raise ValueError("its records are missing")
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{path} is damaged ({error!r}). Run rgsn compare again.") from error
        return Comparison(design, cells)


def _records(folder: Path) -> list[Record]:
    return latest(map(Record.read, folder.glob("seed*.json")))


def _compact(record: Record) -> Record:
    history = [
        {name: round(epoch[name], 4) for name in ("epoch", *CURVES) if name in epoch}
        for epoch in record.history
    ]
    return replace(record, history=history)
