"""What a diagram is made of. Lengths are in inches."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FORMATS = ("png", "pdf", "svg")
FONT_SIZE, PAD = 8, 0.08
CHARACTER_WIDTH, LINE_HEIGHT = 0.602 * FONT_SIZE / 72, 1.35 * FONT_SIZE / 72  # DejaVu Sans Mono
BLACK = "#222222"
FILLS = ("#DCEEFA", "#FCEBC8", "#DDF3E8", "#F5E0EC", "#FAF7C8", "#E8E8E8")


class Pen(NamedTuple):
    """A line style. `gaps` is the colour between its dashes."""

    colour: str = BLACK
    width: float = 0.8
    dashes: str = "-"
    gaps: str | None = None


@dataclass(eq=False)
class Box:
    """A node: a bold title above lines of (text, colour)."""

    title: str
    pen: Pen = Pen()  # noqa: RUF009
    fill: str = "white"
    lines: list[tuple[str, str]] = field(default_factory=list)

    def write(self, text: str, colour: str = BLACK, width: int = 34) -> None:
        """Adds text, wrapped at `width` characters."""
        parts = textwrap.wrap(text, width, subsequent_indent="  ")
        self.lines += [(part, colour) for part in parts]

    @property
    def size(self) -> NDArray:
        return text_size([self.title, *(text for text, _ in self.lines)]) + 2 * PAD


class Link(NamedTuple):
    """A labelled edge."""

    source: Box
    label: str
    target: Box
    pen: Pen = Pen()
    directed: bool = True


@dataclass
class Diagram:
    """A graph, and below it the `legend`: rows of boxes, each row with its indentation."""

    title: str
    boxes: list[Box]
    links: list[Link]
    legend: list[tuple[int, list[Box]]] = field(default_factory=list)


def text_size(lines: list[str]) -> NDArray:
    """The width and height of these lines of text."""
    return np.array([max(map(len, lines)) * CHARACTER_WIDTH, len(lines) * LINE_HEIGHT])
