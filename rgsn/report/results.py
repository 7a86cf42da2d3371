"""One of the paper's tables on one data set, with the runs behind each row."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rgsn.metric import Metric
from rgsn.records import STATISTICS, Record, Statistics
from rgsn.report import scores, store
from rgsn.report.cells import latest
from rgsn.report.differences import Family, judge, paired
from rgsn.report.scores import Scores, Series
from rgsn.report.spec import SVM_METRICS, Row, TableSpec

ORIGINS = {
    "stand-in": " (a generated stand-in)",
    "unchecked": " (a copy that differs from the published one)",
}


@dataclass(frozen=True)
class Results:
    """A table's runs or, for Tables 1 and 2, the graph's counts."""

    spec: TableSpec
    dataset: str  # the name of the table's folder
    runs: dict[str, list[Record]]  # by row: one recipe's, in order of seed
    counts: Statistics | None = None

    @staticmethod
    def read(spec: TableSpec, folder: Path) -> "Results":
        """Opens a table's folder. If a row holds several recipes, only the latest counts."""
        stored = store.read(folder)
        runs = {row.name: latest(stored.get(row.name, [])) for row in spec.rows}
        path = folder / STATISTICS
        return Results(spec, folder.name, runs, Statistics.read(path) if path.exists() else None)

    @property
    def records(self) -> list[Record]:
        """The runs of all rows."""
        return [record for records in self.runs.values() for record in records]

    @property
    def metric(self) -> Metric:
        """The score that the table shows first."""
        return SVM_METRICS[0] if self.spec.layout == "svm" else scores.choose_metric(self.records)

    @property
    def origins(self) -> set[str]:
        """Where the data came from. Empty if nothing has been run."""
        return {self.counts.origin} if self.counts else {r.data["origin"] for r in self.records}

    @property
    def beside_paper(self) -> bool:
        """Whether the paper's numbers are of the same data."""
        return self.dataset in self.spec.datasets and self.origins <= {"published"}

    @property
    def data_title(self) -> str:
        """The data set's name, with a warning if it is not the published data."""
        return data_title(self.dataset, self.origins)

    @property
    def series(self) -> list[Series]:
        """Each row's runs, with the paper's scores where they are comparable."""
        return [Series(row.label, self.runs[row.name], self._paper(row)) for row in self.spec.rows]

    def families(self, measure: str, rows: dict[str, Scores], decimals: int = 2) -> list[Family]:
        """Tests the table's contrasts on each row's scores. `measure` says what those are."""
        labels = {row.name: row.label for row in self.spec.rows}
        found = (
            paired(c.label(labels[c.row], labels[c.against]), [rows[c.row]], [rows[c.against]])
            for c in self.spec.contrasts
        )
        judged = judge(found, not self.metric.higher_is_better)
        heading = "Which differences are real"
        family = Family(heading, f"{measure}.", judged, self.metric.percent, decimals)
        return [family] if judged else []

    def _paper(self, row: Row) -> dict[str, list[float]]:
        if self.beside_paper and self.spec.layout == "svm":
            columns = self.spec.svm[self.dataset]
            printed = columns.get(row.label) or columns[f"{row.label} repro"]
            return {m.name: [value] for m, value in zip(SVM_METRICS, printed, strict=True)}
        if not (self.beside_paper and row.paper):
            return {}
        valid, test = row.paper.valid, row.paper.test
        if self.spec.swapped:
            valid, test = test, valid
        return {"valid_accuracy": valid, "test_accuracy": test}


def data_title(dataset: str, origins: Iterable[str]) -> str:
    """The data set's name, with a warning for each origin that is not the published data."""
    return dataset + "".join(ORIGINS.get(origin, "") for origin in sorted(set(origins)))
