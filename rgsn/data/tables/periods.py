"""Dividing examples among training, validation and the test by their times."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rgsn.tasks import SPLITS

# A frozen database's training examples are copied, up to this many in all and this many times.
STALE_EXAMPLES, MOST_COPIES = 20_000, 8

Splits = dict[str, NDArray]  # each split's examples


def starts_by_shares(at: NDArray, shares: tuple[float, float]) -> tuple[float, ...]:
    """Where validation and the test begin, if they get these shares of the latest times."""
    return tuple(np.quantile(at, [1 - sum(shares), 1 - shares[1]], method="higher").tolist())


def starts_of(given: Splits, at: NDArray) -> tuple[float, ...] | None:
    """Where the later parts of a given split begin; None if it does not follow the times."""
    own = [at[given[name]] for name in SPLITS]
    starts = tuple(float(times.min(initial=np.inf)) for times in own[1:])
    ends = [times.max(initial=-np.inf) for times in own[:2]]
    return starts if np.less_equal(ends, starts).all() else None


def between(starts: Sequence[float], at: NDArray, rows: NDArray) -> Splits:
    """The examples `rows`, each in the split of its time."""
    parts = np.searchsorted(starts, at[rows], "right")
    return {name: rows[parts == index] for index, name in enumerate(SPLITS)}


def without_crossing(splits: Splits, starts: Sequence[float], known: NDArray) -> Splits:
    """Less the examples whose labels are `known` only after the next split has begun."""
    ends = dict(zip(SPLITS, [*starts, np.inf], strict=True))
    return {name: rows[known[rows] <= ends[name]] for name, rows in splits.items()}


def frozen(splits: Splits, starts: Sequence[float], at: NDArray) -> tuple[NDArray, NDArray, Splits]:
    """Lets validation and test examples see only up to their split's start.

    So that training meets the same staleness, its examples see up to a random earlier time, at
    most the validation period's length before their own. Few are copied, with other draws.

    Returns:
        The example that each new one copies, the time up to which it sees, and the new splits.
    """
    copies = min(STALE_EXAMPLES // len(splits["train"]), MOST_COPIES)
    rows = np.append(np.arange(len(at)), np.tile(splits["train"], max(copies - 1, 0)))
    train, until = np.append(splits["train"], np.arange(len(at), len(rows))), at[rows]
    for start in starts:
        until[at[rows] >= start] = start
    until[train] -= np.random.default_rng(0).uniform(0, starts[1] - starts[0], len(train))
    return rows, until, splits | {"train": train}
