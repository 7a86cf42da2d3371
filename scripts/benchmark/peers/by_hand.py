"""The work of the recommender's rules, written by hand in pandas.

A frame has whole-number columns user, post and author, and strength.
"""

from typing import Any

import pandas as pd

from rgsn.grenn import Shrinkage, offsets


class Pairs:
    """The literal rules as they read: over all pairs of a reader's engagements with an author."""

    def __init__(self, data: pd.DataFrame) -> None:
        self.data = data.assign(row=range(len(data)))
        self.pairs = self.data.merge(self.data, on=["user", "author"], suffixes=("", "_other"))
        self.pairs = self.pairs[["row", "post", "strength", "row_other"]]
        self.strength = self.pairs.groupby("post").strength.mean()
        self.weight = pd.Series(0.0, range(data.post.max() + 1))

    def cycle(self) -> None:
        data, pairs = self.data, self.pairs
        weighted = data.strength.to_numpy() * self.weight.to_numpy()[data.post]
        estimate = pd.Series(weighted[pairs.row_other]).groupby(pairs.row).mean()
        error = (data.strength - estimate).to_numpy()
        self.total = abs(error).sum()
        step = self.strength * pd.Series(error[pairs.row_other]).groupby(pairs.post).mean()
        self.weight = self.weight.add(step, fill_value=0)


class GroupSums:
    """The same numbers with no pairs: worked out on paper, each group's sum is all they need."""

    def __init__(self, data: pd.DataFrame) -> None:
        self.data = data
        self.ties = _categories(data.groupby(["user", "author"]).ngroup())
        self.posts = _categories(data.post, range(data.post.max() + 1))
        strengths = data.strength.groupby(self.ties, observed=False)
        self.sums, self.sizes = strengths.sum(), strengths.size()
        size = _spread(self.sizes, self.ties)
        self.rate = self._by_post(data.strength * size) / self._by_post(size).clip(1) ** 2
        self.weight = self.rate * 0

    def cycle(self) -> None:
        weighted = self.data.strength * self.weight.to_numpy()[self.data.post]
        estimate = weighted.groupby(self.ties, observed=False).mean()
        self.total = (self.data.strength - _spread(estimate, self.ties)).abs().sum()
        errors = self.sums - estimate * self.sizes
        self.weight += self.rate * self._by_post(_spread(errors, self.ties))

    def _by_post(self, values: pd.Series) -> pd.Series:
        return values.groupby(self.posts, observed=False).sum()


def fit_offsets(data: pd.DataFrame, shrinkage: Shrinkage) -> tuple[pd.Series, pd.Series]:
    """Each row's base and fitted value, after as many sweeps as the rules make for most authors."""
    groups = {name: _categories(data[name]) for name in ("user", "post")}
    groups["tie"] = _categories(data.groupby(["user", "author"]).ngroup())
    counts = {
        name: data.strength.groupby(group, observed=False).size() for name, group in groups.items()
    }
    authors = {
        name: _categories(data.author.groupby(groups[name], observed=False).first())
        for name in ("post", "tie")
    }
    centred = data.strength - data.strength.mean()
    base = author = centred * 0
    fitted = {"post": base, "tie": base}
    for sweep in range(offsets.PRIOR_SWEEPS + offsets.SWEEPS_A_ROUND):
        if sweep < offsets.PRIOR_SWEEPS:
            left = (
                (centred - author - fitted["post"] - fitted["tie"])
                .groupby(groups["user"], observed=False)
                .sum()
            )
            base = _spread(left / (counts["user"] + shrinkage.reader), groups["user"])
        elif sweep == offsets.PRIOR_SWEEPS:
            fitted["tie"] = base * 0
        for name, other in ("post", "tie"), ("tie", "post"):
            doubt, count, by = getattr(shrinkage, name), counts[name], authors[name]
            left = (centred - base - fitted[other]).groupby(groups[name], observed=False).sum()
            share = 1 / (count + doubt)
            weight = (share * count).groupby(by, observed=False).sum() + shrinkage.author / doubt
            level = ((share * left).groupby(by, observed=False).sum() / weight).to_numpy()[by.codes]
            fitted[name] = _spread(share * (left - count * level), groups[name])
        author = _spread(pd.Series(level), groups["tie"])
    base = base + data.strength.mean()
    return base, base + author + fitted["post"] + fitted["tie"]


class Updates:
    """Keeps each author's rows apart, and fits only those of a new engagement's author again."""

    def __init__(self, data: pd.DataFrame, shrinkage: Shrinkage) -> None:
        self.shrinkage, data = shrinkage, data.assign(base=fit_offsets(data, shrinkage)[0])
        self.bases = data.groupby("user").base.first().to_dict()
        self.authors = data.groupby("post").author.first().to_dict()
        self.rows = dict(iter(data[["user", "post", "strength", "base"]].groupby(data.author)))

    def add(self, row: pd.DataFrame) -> float:
        """Returns the new row's fitted value."""
        author, row = self.authors[row.post[0]], row.assign(base=self.bases[row.user[0]])
        rows = self.rows[author] = pd.concat([self.rows[author], row], ignore_index=True)
        groups = {"post": _categories(rows.post), "tie": _categories(rows.user)}
        rest = rows.strength - rows.base
        counts = {k: rest.groupby(g, observed=False).size().to_numpy() for k, g in groups.items()}
        fitted = {"tie": 0.0}
        for name, other in [("post", "tie"), ("tie", "post")] * offsets.SWEEPS_A_ROUND:
            doubt, count = getattr(self.shrinkage, name), counts[name]
            left = (rest - fitted[other]).groupby(groups[name], observed=False).sum().to_numpy()
            share = 1 / (count + doubt)
            level = share @ left / (share @ count + self.shrinkage.author / doubt)
            fitted[name] = (share * (left - count * level))[groups[name].codes]
        return (rows.base.to_numpy() + level + fitted["post"] + fitted["tie"])[-1]


def _spread(values: pd.Series, groups: Any) -> pd.Series:
    return pd.Series(values.to_numpy()[groups.codes])


def _categories(values: pd.Series, known: range | None = None) -> Any:
    """They spare each groupby the hashing of its keys."""
    return pd.Categorical(values, known)
