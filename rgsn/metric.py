"""How a task's scores are named, compared and shown."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

SPLITS = {"train": "Training", "valid": "Validation", "test": "Test"}
SPELLINGS = {
    "(macro|micro)_f1": r"\1-F1",
    "roc_auc": "ROC-AUC",
    r"\bmap_(\d+)": r"MAP@\1",
    r"\bndcg_(\d+)": r"NDCG@\1",
    r"\b(recall|precision|hits)_(\d+)": r"\1@\2",
    r"\bsvm_(.*)_(\d+)": r"SVM \1 at \2%",
    r"\br2\b": "R²",
    "_": " ",
}
ACRONYMS = ("mae", "rmse", "mrr")


class Metric(NamedTuple):
    """A kind of score, such as accuracy. Records hold it as `valid_<name>` and `test_<name>`."""

    name: str
    higher_is_better: bool = True
    percent: bool = True  # a fraction that is shown as a percentage; otherwise a plain number

    def on(self, split: str) -> "Metric":
        """This metric under the name that it has in a record, such as `test_accuracy`."""
        return self._replace(name=f"{split}_{self.unsplit.name}")

    @property
    def split(self) -> str:
        """The split that the name begins with, or an empty string."""
        return _split_name(self.name)[0]

    @property
    def unsplit(self) -> "Metric":
        """This metric without the split in its name."""
        return self._replace(name=_split_name(self.name)[1])

    @property
    def words(self) -> str:
        """The name as a heading would spell it: `test_roc_auc` is "Test ROC-AUC"."""
        split, words = _split_name(self.name)
        for pattern, spelling in SPELLINGS.items():
            words = re.sub(pattern, spelling, words)
        words = words.upper() if words in ACRONYMS else words
        return f"{SPLITS[split]} {words}" if split else words[:1].upper() + words[1:]

    @property
    def axis(self) -> str:
        """The words and the unit, as on a chart's axis."""
        return self.words + (" (%)" if self.percent else "")

    @property
    def scale(self) -> int:
        """The factor from a stored value to a shown one."""
        return 100 if self.percent else 1

    def decimals(self, value: float) -> int:
        """How many decimals suit a value of this size. A small one keeps three digits."""
        size = abs(value)
        if self.percent:
            return 2
        if 0 < size < 0.01:
            return 2 - math.floor(math.log10(size))
        return 0 if size >= 1e4 else 4

    def show(self, value: float) -> str:
        """A stored `value` as it is printed."""
        return f"{value:.2%}" if self.percent else f"{value:,.{self.decimals(value)}f}"

    def merit(self, value: float) -> float:
        """`value` with the sign that makes more better."""
        return value if self.higher_is_better else -value


ACCURACY, MACRO_F1 = Metric("accuracy"), Metric("macro_f1")
LOSS = Metric("loss", higher_is_better=False, percent=False)


def find(name: str, metrics: Iterable[Metric]) -> Metric:
    """The metric that a record calls `name`, such as `valid_mae`, given its task's `metrics`.

    Scores that no task names, such as the SVM's, are percentages.
    """
    known = {metric.name: metric for metric in (LOSS, *metrics)}
    return known.get(_split_name(name)[1], ACCURACY)._replace(name=name)


def _split_name(name: str) -> tuple[str, str]:
    split, _, rest = name.partition("_")
    return (split, rest) if split in SPLITS else ("", name)
