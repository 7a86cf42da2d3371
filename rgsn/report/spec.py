"""One of the paper's tables: its rows and the numbers that were printed in it."""

from dataclasses import dataclass, field

from rgsn.metric import Metric

SVM_LINES = [(average, share) for average in ("macro", "micro") for share in (20, 40, 60, 80)]
SVM_METRICS = [Metric(f"svm_{average}_f1_{share}") for average, share in SVM_LINES]


@dataclass
class Published:
    """A row's numbers in the paper."""

    parameters: int
    valid: list[float]  # mean and standard deviation, in percent
    test: list[float]


@dataclass
class Row:
    """One method of a table."""

    name: str
    label: str
    overlay: str | None = None  # in conf/row/; by default <table>/<name>
    marks: list[str] = field(default_factory=list)
    paper: Published | None = None


@dataclass
class Contrast:
    """Two rows whose difference is tested."""

    row: str
    against: str
    isolates: str = ""  # what changes between the two

    def label(self, row: str, against: str) -> str:
        """The difference's name, given the two rows' labels."""
        return f"{self.isolates}: {row} − {against}" if self.isolates else f"{row} − {against}"


@dataclass
class TableSpec:
    """A file of conf/table/."""

    name: str
    title: str
    datasets: list[str]  # those that the paper used
    layout: str = "methods"  # or svm; or nodes and edges, which train nothing
    seeds: int = 10
    rows: list[Row] = field(default_factory=list)
    marks: dict[str, str] = field(default_factory=dict)  # a column of ticks → its option
    contrasts: list[Contrast] = field(default_factory=list)  # the differences that are tested
    figure: str | None = None
    swapped: bool = False  # the paper's validation and test columns hold each other's numbers
    notes: list[str] = field(default_factory=list)  # shown beside the paper's numbers
    svm: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by data set and column
    counts: dict[str, int] = field(default_factory=dict)

    def overlay_of(self, row: Row) -> str:
        """The file of conf/row/ that configures `row`."""
        return row.overlay or f"{self.name}/{row.name}"

    @property
    def label(self) -> str:
        """The paper's name for the table, such as "Table 4"."""
        return self.name.replace("table", "Table ")

    def heading(self, data_title: str) -> str:
        """The title of this table on one data set."""
        return f"{self.label}: {self.title} on {data_title}"
