"""One of the paper's tables: its rows and the numbers that were printed in it."""

from dataclasses import dataclass, field


@dataclass
class Published:
    parameters: int
    valid: list[float]  # mean and standard deviation, in percent
    test: list[float]


@dataclass
class Row:
    name: str
    label: str
    overlay: str | None = None  # in conf/row/; by default <table>/<name>
    marks: list[str] = field(default_factory=list)
    paper: Published | None = None


@dataclass
class Contrast:
    row: str
    against: str
    isolates: str = ""  # what changes between the two

    def label(self, row: str, against: str) -> str:
        return f"{self.isolates}: " * bool(self.isolates) + f"{row} − {against}"


@dataclass
class TableSpec:
    name: str
    title: str
    datasets: list[str]  # those that the paper used
    layout: str = "accuracy"  # or svm; or nodes and edges, which train nothing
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
        return row.overlay or f"{self.name}/{row.name}"

    def heading(self, data_title: str) -> str:
        return f"{self.name.replace('table', 'Table ')}: {self.title} on {data_title}"
