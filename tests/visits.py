"""People who visit stores, often the same one again, with an amount, a way to pay and a day."""

import numpy as np
import pandas as pd

VISIT = "person", "visits", "store"


def people(count=60):
    ages = np.random.default_rng(1).uniform(20, 70, count)
    return pd.DataFrame({"age": ages, "kind": np.resize(["a", "b"], count)})


PEOPLE = people()


def visits(who=None, seed=0):
    """A visit for each entry of `who`; by default five of each person."""
    who, rng = np.arange(300) % len(PEOPLE) if who is None else who, np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "person": who,
            "store": rng.integers(6, size=len(who)),
            "amount": rng.lognormal(3, 0.5, len(who)),
            "paid": rng.choice(["cash", "card"], len(who)),
            "day": np.datetime64("2024-01-01") + rng.integers(60, size=len(who)),
        }
    )


def description(rows, persons=PEOPLE, more=(), **options):
    ends = {
        "source": {"node": "person", "column": "person"},
        "target": {"node": "store", "column": "store"},
    }
    return {
        "nodes": {"person": {"file": persons, "numeric": "age"}, "store": {}},
        "edges": [{"file": rows, "relation": "visits", **ends, **options}, *more],
        "predict": {"node": "person", "label": "kind"},
    }
