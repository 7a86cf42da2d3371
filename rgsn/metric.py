"""How a task's scores are named, compared and shown."""

from typing import NamedTuple


class Metric(NamedTuple):
    """A kind of score. Records hold its values as `valid_<name>` and `test_<name>`."""

    name: str
    higher_is_better: bool = True
    percent: bool = True  # a fraction that is shown as a percentage; otherwise a plain number

    def show(self, value: float) -> str:
        """`value` as it is printed."""
        return f"{value:.2%}" if self.percent else f"{value:,.{0 if abs(value) >= 1e4 else 4}f}"

    def merit(self, value: float) -> float:
        """`value` with the sign that makes more better."""
        return value if self.higher_is_better else -value


ACCURACY, MACRO_F1 = Metric("accuracy"), Metric("macro_f1")
LOSS = Metric("loss", higher_is_better=False, percent=False)
