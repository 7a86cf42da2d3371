"""Boxes and links in GROOVE's colours, which the GReNN paper's figures use."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FORMATS = (".png", ".pdf", ".svg")
POINTS, PAD, WRAP = 8, 0.08, 34
LETTER, LINE = 0.602 * POINTS / 72, 1.35 * POINTS / 72  # inches, in DejaVu Sans Mono
BLACK, GREEN, BLUE, RED = "#222222", "#00803C", "#1F5FD0", "#D02020"


class Pen(NamedTuple):
    colour: str
    width: float
    dashes: str


READ, CREATED = Pen(BLACK, 0.8, "-"), Pen(GREEN, 2.0, "-")
DELETED, FORBIDDEN = Pen(BLUE, 1.2, "--"), Pen(RED, 1.6, ":")
ENSURED = Pen(GREEN, 2.0, "--")  # drawn over red


@dataclass(eq=False)
class Box:
    title: str
    pen: Pen = READ
    fill: str = "white"
    lines: list[tuple[str, str]] = field(default_factory=list)  # text, colour

    def write(self, text: str, colour: str = BLACK, width: int = WRAP) -> None:
        self.lines += [
            (part, colour) for part in textwrap.wrap(text, width, subsequent_indent="  ")
        ]

    @property
    def size(self) -> NDArray:
        letters = max(len(text) for text in [self.title, *(text for text, _ in self.lines)])
        return np.array([letters * LETTER, (1 + len(self.lines)) * LINE]) + 2 * PAD


class Link(NamedTuple):
    source: Box
    label: str
    target: Box
    pen: Pen = READ
    directed: bool = True
