"""Keeping text from being run as a formula when a CSV or TSV file is opened in a spreadsheet."""

import re

# A pattern that Arrow reads as Python does.
FORMULA = r"^\s*(=|[-+@]\s*\S)"
# Numbers and handles start like formulas, but are common ids and do nothing: -5, +4930, @ada.
HARMLESS = r"^([-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|@[A-Za-z0-9_]+)$"
CELL_REFERENCE = r"^@[A-Za-z]{1,3}[0-9]+$"


def as_text(cell: str) -> str:
    """`cell`, with a `'` in front if a spreadsheet would take it for a formula."""
    harmless = re.match(HARMLESS, cell) and not re.match(CELL_REFERENCE, cell)
    return f"'{cell}" if re.match(FORMULA, cell) and not harmless else cell
