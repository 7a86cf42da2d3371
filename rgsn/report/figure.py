"""The look that all figures share, and their files."""

import colorsys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from rgsn.outputs import output_file

FORMATS = ("pdf", "png")
COLOURS = ("#56B4E9", "#E69F00", "#5CC4A4", "#CC79A7", "#F0E442", "#BBBBBB")  # after Okabe and Ito
ROW_COLOURS = (*COLOURS[:4], "#3D8BCD", "#E0702A", "#9E7FC4", "#A3A33D", "#8A94A3", "#B5836A")
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
}


def row_colour(number: int) -> str:
    """The colour of a table's row, in every chart. Past the list, hues turn by the golden angle."""
    if number < len(ROW_COLOURS):
        return ROW_COLOURS[number]
    return to_hex(colorsys.hls_to_rgb(number * 0.382 % 1, 0.55, 0.5))


@contextmanager
def styled_figure(inches: tuple[float, float]) -> Iterator[Figure]:
    """A new figure. Save it inside the block, where the style holds."""
    with matplotlib.rc_context(STYLE):
        yield Figure(figsize=inches, layout="constrained")


def save(figure: Figure, path: Path, stamp: str = "") -> None:
    """Saves as PDF or PNG. The same figure always gives the same file."""
    suffix = path.suffix[1:].lower()
    metadata = {"CreationDate": None} if suffix == "pdf" else {"Comment": stamp or None}
    with output_file(path) as file:
        figure.savefig(file, format=suffix, dpi=200, metadata=metadata)


@contextmanager
def saved_figure(stem: Path, inches: tuple[float, float], stamp: str = "") -> Iterator[Figure]:
    """A new figure, saved as PDF and PNG after the block. `stamp` is kept for `is_current`."""
    with styled_figure(inches) as figure:
        yield figure
        for suffix in FORMATS:
            save(figure, stem.with_suffix(f".{suffix}"), stamp)
            figure.set_layout_engine(None)  # the first file's layout serves the second


def is_current(stem: Path, stamp: str) -> bool:
    """Whether the saved figure has this `stamp`, and so need not be drawn again."""
    try:
        with Image.open(stem.with_suffix(".png")) as image:
            return image.info.get("Comment") == stamp and stem.with_suffix(".pdf").exists()
    except OSError:
        return False
