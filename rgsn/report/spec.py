"""One of the paper's tables: its rows and the numbers that were printed in it."""

from dataclasses import dataclass, field


@dataclass
class Published:
    parameters: int
    valid: list[float]  # mean and standard deviation, in percent
    test: list[float]


@dataclass
class Row:
    name: str  # of its overlay in conf/row/<table>/
    label: str
    paper: Published
    marks: list[str] = field(default_factory=list)


@dataclass
class TableSpec:
    name: str
    title: str
    dataset: str  # the one that the paper used
    seeds: int
    marks: dict[str, str]  # a column of ticks → the option that it stands for
    figure: str
    rows: list[Row]
