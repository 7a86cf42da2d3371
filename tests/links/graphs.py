"""Small tables of links, and quick settings."""

import numpy as np
import pandas as pd

import rgsn
from rgsn.settings import Settings

USERS, ITEMS, GROUPS = 90, 60, 3


def tables(seed=0, loyalty=0.9, count=1100):
    """Users and items in groups, which their features tell; most links stay within a group."""
    random = np.random.default_rng(seed)
    user, item = random.integers(USERS, size=count), random.integers(ITEMS, size=count)
    item = np.where(random.random(count) < loyalty, item - item % GROUPS + user % GROUPS, item)
    links = pd.DataFrame({"user": user, "item": item}).drop_duplicates(ignore_index=True)
    effects = random.normal(size=USERS)[links.user] + random.normal(size=ITEMS)[links.item]
    links = links.assign(
        user="u" + links.user.astype(str),
        item="i" + links.item.astype(str),
        stars=3 + effects + 0.3 * random.normal(size=len(links)),
        amount=random.integers(1, 9, len(links)),
        day=random.integers(100, size=len(links)),
        split=random.choice(["train", "valid", "test"], len(links), p=[0.7, 0.15, 0.15]),
    )
    users = pd.DataFrame({"id": [f"u{n}" for n in range(USERS)]})
    items = pd.DataFrame({"id": [f"i{n}" for n in range(ITEMS)]})
    users["city"] = [f"c{n % GROUPS}" for n in range(USERS)]
    items["genre"] = [f"g{n % GROUPS}" for n in range(ITEMS)]
    items["brand"] = [f"b{n % 12}" for n in range(ITEMS)]
    return links, users, items


def end(node, column=None):
    return {"node": node, "column": column or node}


def description(links, users, items, edge=None, features=True, **predict):
    nodes = {"user": {"file": users, "id": "id"}, "item": {"file": items, "id": "id"}}
    for name, column in [("user", "city"), ("item", "genre")]:
        nodes[name] |= {"time": "static"} | ({"categorical": [column]} if features else {})
    bought = {"file": links, "relation": "bought", "source": end("user"), "target": end("item")}
    made = {"file": items, "relation": "made", "source": end("brand"), "target": {"node": "item"}}
    return {
        "nodes": nodes | {"brand": {}},
        "edges": [bought | (edge or {}), made],
        "predict": {"link": "bought", "split": "split"} | predict,
    }


BY_TIME = {"by": "day", "valid_from": 70, "test_from": 85}


def quick(model, dataset, epochs=3):
    if model in ("auto", "rgsn-plus"):
        settings = (rgsn.auto_settings if model == "auto" else rgsn.plus_settings)(dataset)
    else:
        settings = Settings()
        settings.model.input_width = settings.model.width = 16
        settings.model.dropout = settings.tricks.ft_dropout = 0.1
        settings.optimizer.lr = 0.02
    if model == "rgcn":
        settings.model.within, settings.model.across = "mean", "sum"
        settings.tricks.norm = settings.tricks.ft = False
    settings.train.epochs, settings.device = epochs, "cpu"
    return settings
