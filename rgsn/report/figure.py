"""The look that all figures share, and their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from rgsn.files import atomic_write

FORMATS = ("pdf", "png")
COLOURS = ("#56B4E9", "#E69F00", "#5CC4A4", "#CC79A7", "#F0E442", "#BBBBBB")  # after Okabe and Ito
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
}


@contextmanager
def styled_figure(inches: tuple[float, float]) -> Iterator[Figure]:
    """Save it inside the block, where the style holds."""
    with matplotlib.rc_context(STYLE):
        yield Figure(figsize=inches, layout="constrained")


def save(figure: Figure, path: Path, stamp: str = "") -> None:
    """As PDF or PNG. The same figure always gives the same file."""
    suffix = path.suffix[1:].lower()
    metadata = {"CreationDate": None} if suffix == "pdf" else {"Comment": stamp or None}
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix, dpi=200, metadata=metadata)


@contextmanager
def saved_figure(stem: Path, inches: tuple[float, float], stamp: str = "") -> Iterator[Figure]:
    """`stamp` names what is drawn, for `is_current`."""
    with styled_figure(inches) as figure:
        yield figure
        for suffix in FORMATS:
            save(figure, stem.with_suffix(f".{suffix}"), stamp)
            figure.set_layout_engine(None)  # the first file's layout serves the second


def is_current(stem: Path, stamp: str) -> bool:
    """Drawing is most of a report's time, so a figure that would not change is left alone."""
    try:
        with Image.open(stem.with_suffix(".png")) as image:
            return image.info.get("Comment") == stamp and stem.with_suffix(".pdf").exists()
    except OSError:
        return False
