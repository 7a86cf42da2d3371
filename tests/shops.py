"""Copies of the example's tables to edit, and networks trained on them."""

import shutil
from pathlib import Path

import pandas as pd
import yaml

import rgsn
from tests.configs import configured

EXAMPLES = Path(__file__).parents[1] / "examples"


def copy_shop(folder="shop"):
    return Path(shutil.copytree(EXAMPLES / "bookshop", folder))


def edit(path, old, new):
    """With no `old`, appends."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1) if old else text + new)


def shop_frames():
    """The description, with frames for its files; and those frames."""
    description = yaml.safe_load((EXAMPLES / "bookshop/graph.yaml").read_text())
    books, purchases = (pd.read_csv(EXAMPLES / f"bookshop/{n}.csv") for n in ("books", "purchases"))
    return with_frames(description, books, purchases), books, purchases


def with_frames(description, books, purchases):
    wrote, bought = description["edges"]
    return description | {
        "nodes": description["nodes"] | {"book": description["nodes"]["book"] | {"file": books}},
        "edges": [wrote | {"file": books}, bought | {"file": purchases}],
    }


def settings_of(*overrides):
    return configured(
        "dataset=tables", f"dataset.path={EXAMPLES}/bookshop", "device=cpu", *overrides
    ).settings


def trained(description=None, *overrides):
    dataset = rgsn.from_tables(description or shop_frames()[0])
    return rgsn.Predictor.fit(dataset, settings_of("train.epochs=4", *overrides))
