"""Scores the recommender beside plain baselines, on engagements that have a split column.

    python -m scripts.recommender FOLDER      # with posts.csv and engagements.csv.gz

Everything is fitted on the train rows, and every setting is chosen on the valid rows.
"""

import argparse
import itertools
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from rgsn.errors import DivergenceError
from rgsn.files import write_text
from rgsn.grenn import Recommender, literal
from rgsn.report.page import Grid, Page, markdown
from rgsn.runs import provenance

SHRINKAGES = (1, 2, 4, 8, 16)


def rmse(data: pd.DataFrame, predicted: pd.Series) -> dict[str, float]:
    """Returns the root mean squared error on the validation and the test rows."""
    squares = ((predicted - data.strength) ** 2).groupby(data.split).mean()
    return {split: float(squares[split] ** 0.5) for split in ("valid", "test")}


def baselines(data: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Scores three plain means, and user and post offsets tuned on validation."""
    known = data.strength.where(data.split == "train")
    overall = pd.Series(known.mean(), data.index)
    user = known.groupby(data.user).transform("mean").fillna(overall)
    tie = known.groupby([data.user, data.author]).transform("mean").fillna(user)
    codes = {name: pd.factorize(data[name])[0] for name in ("user", "post")}

    def offsets(shrinkage: dict[str, int]) -> dict[str, Any]:
        fitted = dict.fromkeys(codes, overall * 0)
        for name, other in [("user", "post"), ("post", "user")] * 10:
            left = (known - overall - fitted[other]).groupby(codes[name])
            fitted[name] = left.transform("sum") / (left.transform("count") + shrinkage[name])
        predicted = (overall + fitted["user"] + fitted["post"]).clip(known.min(), known.max())
        return rmse(data, predicted) | {"shrinkage": shrinkage}

    tried = [offsets({"user": u, "post": p}) for u, p in itertools.product(SHRINKAGES, repeat=2)]
    return {
        "Global mean": rmse(data, overall),
        "User mean": rmse(data, user),
        "User-author mean, else user mean": rmse(data, tie),
        "Shrunk user and post offsets": min(tried, key=lambda row: row["valid"]),
    }


def ours(data: pd.DataFrame, rules: str) -> dict[str, Any]:
    """Scores the recommender with these rules."""
    fitted = Recommender.fit(data, rules=rules)
    row: dict[str, Any] = rmse(data, fitted.predict(data).score)
    return row | ({"shrinkage": asdict(chosen)} if (chosen := fitted.prior.shrinkage) else {})


def unscaled(data: pd.DataFrame) -> dict[str, Any]:
    """Scores the literal rules on the strengths as they are given."""
    model, known = literal.Literal(), (data.split == "train").to_numpy()
    users, names = pd.factorize(pd.concat([data.user, data.author]))
    readers, authors, posts = users[: len(data)], users[len(data) :], pd.factorize(data.post)[0]
    model.start(data.strength[known].mean())
    model.add_users(len(names))
    model.add_posts(authors[~data.post.duplicated()])
    model.add_engagements(readers[known], posts[known], data.strength[known].to_numpy())
    try:
        model.train()
    except DivergenceError as error:
        return {"diverges": str(error)}
    return rmse(data, pd.Series(model.predict(readers, posts)))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(argv).folder
    data = pd.read_csv(folder / "engagements.csv.gz").merge(pd.read_csv(folder / "posts.csv"))
    rows = baselines(data) | {
        "Literal rules, strengths as given": unscaled(data),
        "Literal rules (rules=literal)": ours(data, "literal"),
        "Offsets rules (the default)": ours(data, "offsets"),
    }
    table = [["Model", "Validation RMSE", "Test RMSE"]] + [
        [
            name,
            *(f"{row[split]:.4f}" if split in row else "diverges" for split in ("valid", "test")),
        ]
        for name, row in rows.items()
    ]
    name, about = folder.resolve().name, provenance.describe(torch.device("cpu"))
    measured = {
        "provenance": about,
        "rows": [{"model": model} | row for model, row in rows.items()],
    }
    grid = Grid([("", table[0])], "l" + "r" * (len(table[0]) - 1), table[1:])
    text = markdown(Page(f"Predicting {len(data):,} engagements of {name}", [grid], "", [], []))
    write_text(Path(f"results/grenn/{name}.json"), json.dumps(measured, indent=2) + "\n")
    write_text(Path(f"results/grenn/{name}.md"), text)
    print(text)


if __name__ == "__main__":
    main()
