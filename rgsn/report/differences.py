"""Seed-paired differences between groups of runs, and which of them are real."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit  # Student's t; scipy.stats takes far longer to import

from rgsn.report.scores import Scores

LEVEL = 0.05
SAME = 1e-11  # closer than this share of their size, two scores differ by rounding alone
BETTER, WORSE, UNDECIDED, IDENTICAL = "better", "worse", "undecided", "identical"


class Difference(NamedTuple):
    """The result of one paired test."""

    label: str
    seeds: int
    mean: float
    interval: tuple[float, float] | None  # none where every seed gives the same difference
    p: float
    holm: float = math.nan
    verdict: str = UNDECIDED


class Family(NamedTuple):
    """Differences whose p-values are corrected together."""

    heading: str
    caption: str
    differences: list[Difference]
    percent: bool = True
    decimals: int = 2


def paired(label: str, these: Sequence[Scores], those: Sequence[Scores]) -> Difference | None:
    """The mean of `these` less that of `those`, seed by seed. None if they share under two."""
    seeds = sorted(set.intersection(*(set(scores) for scores in (*these, *those))))
    if len(seeds) < 2:
        return None
    first, second = (np.mean([[s[n] for n in seeds] for s in side], 0) for side in (these, those))
    gaps, count = first - second, len(seeds)
    rounding = SAME * np.abs([first, second]).max()
    if np.abs(gaps).max() <= rounding:
        return Difference(label, count, 0.0, None, 1.0, verdict=IDENTICAL)
    mean = float(gaps.mean())
    if np.ptp(gaps) <= rounding:
        # Accuracies are discrete, so a few seeds can agree by chance, which t would call
        # certain. This is the sign test's p.
        return Difference(label, count, mean, None, 2.0 ** (1 - count))
    error = float(gaps.std(ddof=1)) / math.sqrt(count)
    reach = error * float(stdtrit(count - 1, 1 - LEVEL / 2))
    p = 2 * float(stdtr(count - 1, -abs(mean) / error))
    return Difference(label, count, mean, (mean - reach, mean + reach), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, which SciPy lacks."""
    order = np.argsort(p_values)
    steps = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(steps).clip(max=1)[np.argsort(order)].tolist()


def judge(found: Iterable[Difference | None], lower_is_better: bool = False) -> list[Difference]:
    """Corrects one family's p-values, and gives each difference its verdict."""
    tested, judged = [difference for difference in found if difference], []
    for difference, adjusted in zip(tested, holm([d.p for d in tested]), strict=True):
        verdict = difference.verdict
        if adjusted < LEVEL:
            verdict = BETTER if (difference.mean < 0) == lower_is_better else WORSE
        judged.append(difference._replace(holm=adjusted, verdict=verdict))
    return judged
