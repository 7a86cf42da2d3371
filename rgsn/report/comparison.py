"""A sweep's cells side by side, and the folder that keeps them with their records."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from rgsn.files import write_text
from rgsn.metric import Metric
from rgsn.records import Record, reading
from rgsn.report import results, scores, store
from rgsn.report.cells import Cell, latest
from rgsn.report.scores import Series
from rgsn.report.spec import Contrast

FORMAT = 2  # format 1 had a file for each record
MANIFEST = "comparison.json"
FIRST, ALL = "first", "all"


@dataclass
class Design:
    """What to compare, and in which words."""

    title: str = "Comparison"
    metric: str | None = None  # by default the task's main test score
    against: str = FIRST  # or ALL, or a row's number
    marks: dict[str, str] = field(default_factory=dict)  # a name → a factor that is off, then on
    labels: dict[str, str] = field(default_factory=dict)  # a level → its words
    contrasts: list[Contrast] = field(default_factory=list)  # between levels; replace `against`
    notes: list[str] = field(default_factory=list)
    notes_on: dict[str, list[str]] = field(default_factory=dict)  # by data set


@dataclass(frozen=True)
class Comparison:
    """Runs on one graph, in a cell for each setting of the options that vary (the factors)."""

    design: Design
    cells: list[Cell]
    graph: str  # the data set's name, with an id if another graph has that name too

    @property
    def records(self) -> list[Record]:
        """The runs of all cells."""
        return [record for cell in self.cells for record in cell.records]

    @property
    def dataset(self) -> str:
        """The data set's name."""
        return self.records[0].data["name"]

    @property
    def metric(self) -> Metric:
        """The score that the cells are compared by."""
        return scores.choose_metric(self.records, self.design.metric)

    @property
    def data_title(self) -> str:
        """The data set's name, with a warning if it is not the published data."""
        return results.data_title(self.graph, (run.data["origin"] for run in self.records))

    @property
    def factors(self) -> dict[str, list[str]]:
        """Each factor's levels, in the cells' order."""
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
        """Each factor's heading: its mark, or the last part of its name if that is unique."""
        ends = {f: f.removesuffix(".name").rpartition(".")[2] for f in self.cells[0].levels}
        uses = Counter(ends.values())
        return {f: end if uses[end] == 1 else f for f, end in ends.items()} | self.marks

    @property
    def labels(self) -> list[str]:
        """A short name for each cell."""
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

    @property
    def series(self) -> list[Series]:
        """Each cell's runs, as the charts draw them."""
        cells = zip(self.labels, self.cells, strict=True)
        return [Series(label, cell.records, {}) for label, cell in cells]

    def store(self, folder: Path) -> None:
        """Saves the design, and the records with only two curves of their history.

        Records are filed by recipe, so a manifest can never point at another cell's.
        """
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
        store.write(folder, runs)
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    @staticmethod
    def read(folder: Path) -> "Comparison":
        """Opens a folder that `store` wrote, in this release or an earlier one."""
        with reading(folder / MANIFEST, FORMAT, "Run rgsn compare again.") as manifest:
            design, runs = Design(**manifest["design"]), store.read(folder)
            design.contrasts = [Contrast(**one) for one in manifest["design"]["contrasts"]]
            cells = [
                Cell(cell["levels"], latest(runs.get(cell["recipe"], [])))
                for cell in manifest["cells"]
            ]
            if not any(cell.records for cell in cells):
                raise ValueError("its records are missing")
        return Comparison(design, cells, folder.name)


def _compact(record: Record) -> Record:
    curves = "train_loss", record.task_metrics[0].on("valid").name
    history = [
        {"epoch": epoch["epoch"]} | {c: float(f"{epoch[c]:.5g}") for c in curves if c in epoch}
        for epoch in record.history
    ]
    return replace(record, history=history)
