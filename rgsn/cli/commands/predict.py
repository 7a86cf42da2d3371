"""Write a trained run's predictions, under your own ids and class names.

  rgsn predict run=runs/tables out=predictions.csv       id, label, probability; or id, value
  rgsn predict run=runs/tables top=3                     each node's three likeliest labels
  rgsn predict run=runs/tables top=10                    of links: source, target, rank, score
  rgsn predict run=runs/tables nodes=ada,bo              only these; nodes_file=F has an id a line
  rgsn predict run=runs/tables dataset.path=newer/graph.yaml     on a newer version of the tables
  rgsn predict run=runs/tables at=2024-12-31             as of then; at=examples for the task's own

run is a run's folder, or a folder of runs, whose latest is taken: among runs of several graphs,
the latest on dataset.path. out may end in .csv, .tsv, either with .gz, or .parquet, and replaces
no file of yours. device=cpu|cuda picks the device. If the run has a plug-in, name it again, as in
model.within=my/file.py:Class.
"""

from dataclasses import dataclass
from pathlib import Path

from rgsn.cli import trained
from rgsn.data.source import reading
from rgsn.outputs import mark_as_input


@dataclass
class Options(trained.RunOptions):
    out: str = "predictions.csv"
    top: int | None = None
    nodes: str | None = None
    nodes_file: str | None = None

    def ids(self) -> list[str] | None:
        """The nodes that were asked for, or None for all."""
        if self.nodes is None and self.nodes_file is None:
            return None
        ids = (self.nodes or "").removeprefix("[").removesuffix("]").split(",")
        if self.nodes_file is not None:
            mark_as_input(path := Path(self.nodes_file).expanduser())
            with reading(path):
                ids += path.read_text("utf-8-sig").splitlines()
        return [text for text in map(str.strip, ids) if text]


def main(arguments: list[str]) -> None:
    options = trained.parse(Options, arguments)
    from rgsn.data.tables.write import write_table

    out = trained.output(options.out)
    predictions = options.predictor().predict(options.ids(), options.top)
    write_table(predictions, out)
    print(f"{len(predictions):,} predictions written to {out}")
