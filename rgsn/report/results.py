"""A table's folder of records, and the statistics of its cells."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from rgsn.records import Record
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
        runs = {}
        for row in spec.rows:
            records = [Record.read(path) for path in folder.glob(f"records/{row.name}/*.json")]
            records.sort(key=lambda record: (record.finished, record.recipe))
            by_seed = {r.seed: r for r in records if r.recipe == records[-1].recipe}
            runs[row.name] = [by_seed[seed] for seed in sorted(by_seed)]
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
        origins = {record.data["origin"] for record in self.records}
        return self.dataset + "".join(ORIGINS.get(origin, "") for origin in sorted(origins))

    def scores(self, row: Row, metric: str) -> list[float]:
        """In percent."""
        return [100 * record.metrics[metric] for record in self.runs[row.name]]

    def summary(self, row: Row, metric: str) -> tuple[float | None, float | None]:
        """Mean and sample standard deviation; None where there are too few runs."""
        values = self.scores(row, metric)
        return (
            statistics.mean(values) if values else None,
            statistics.stdev(values) if len(values) > 1 else None,
        )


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
