"""The look that all figures share, and their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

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
def saved_figure(stem: Path, inches: tuple[float, float]) -> Iterator[Figure]:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        for suffix in FORMATS:
            with atomic_write(stem.with_suffix(f".{suffix}")) as file:
                undated = {"CreationDate": None} if suffix == "pdf" else {}
                figure.savefig(file, format=suffix, dpi=200, metadata=undated)
