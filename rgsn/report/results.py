"""A table's folder of records, and the statistics of its cells."""

from dataclasses import dataclass
from pathlib import Path

from rgsn.records import Record
from rgsn.report.cells import latest
from rgsn.report.differences import Family, Scores, judge, paired
from rgsn.report.metric import Metric
from rgsn.report.spec import Row, TableSpec

ORIGINS = {
    "stand-in": " (a generated stand-in)",
    "unchecked": " (a copy that differs from the published one)",
}


@dataclass(frozen=True)
class Results:
    spec: TableSpec
    dataset: str
    runs: dict[str, list[Record]]  # by row: one recipe's, in order of seed

    @staticmethod
    def read(spec: TableSpec, folder: Path) -> "Results":
        """If a row holds runs of several recipes, the latest recipe's alone count."""
        runs = {
            row.name: latest(map(Record.read, folder.glob(f"records/{row.name}/*.json")))
            for row in spec.rows
        }
        return Results(spec, folder.name, runs)

    @property
    def records(self) -> list[Record]:
        return [record for records in self.runs.values() for record in records]

    @property
    def beside_paper(self) -> bool:
        """Whether the paper's numbers are of the same data."""
        origins = {record.data["origin"] for record in self.records}
        return self.dataset in self.spec.datasets and origins <= {"published"}

    @property
    def data_title(self) -> str:
        return data_title(self.dataset, self.records)

    def summary(self, row: Row, metric: str) -> tuple[float | None, float | None]:
        return Metric(metric).summary(self.runs[row.name])

    def families(self, measure: str, scores: dict[str, Scores]) -> list[Family]:
        """The table's contrasts, from each row's `scores`."""
        labels = {row.name: row.label for row in self.spec.rows}
        judged = judge(
            paired(c.label(labels[c.row], labels[c.against]), [scores[c.row]], [scores[c.against]])
            for c in self.spec.contrasts
        )
        return [Family("Which differences are real", f"{measure}.", judged)] * bool(judged)


def data_title(dataset: str, records: list[Record]) -> str:
    origins = {record.data["origin"] for record in records}
    return dataset + "".join(ORIGINS.get(origin, "") for origin in sorted(origins))


def store(folder: Path, runs: dict[str, list[Record]]) -> None:
    """Makes `runs`, by row, the records behind the table in `folder`."""
    stale = set(folder.glob("records/*/seed*.json"))
    for row, records in runs.items():
        for record in records:
            path = folder / "records" / row / f"seed{record.seed}.json"
            record.write(path)
            stale.discard(path)
    for path in stale:
        path.unlink()
    for emptied in {path.parent for path in stale}:
        if not any(emptied.iterdir()):
            emptied.rmdir()
