"""Random shops with times, for the tests of the rule that no example sees the future."""

import numpy as np
import pandas as pd

START, DAYS, VALID, TEST = pd.Timestamp("2020-01-01"), 240, 140, 190
TASKS = {
    "nodes": {"node": "order", "label": "late", "known_after": "5 days"},
    "table": {"node": "customer", "value": "worth", "id": "customer", "at": "day"}
    | {"known_after": "10 days"},
    "count": {
        "node": "customer",
        "forecast": {"of": "order", "take": "count", "within": "20 days"},
    },
    "sum": {
        "node": "page",
        "forecast": {"of": "viewed", "take": "sum", "column": "seconds", "within": "10 days"},
    },
}


def day(number):
    return START + pd.to_timedelta(number, "D")


def shop(seed, first=0, tag="", customers=(), orders=()):
    """Tables whose timed rows begin on day `first`. They may refer to earlier rows too."""
    random = np.random.default_rng(seed)

    def table(name, count, **columns):
        drawn = {key: random.choice(list(values), count) for key, values in columns.items()}
        days = day(random.integers(first, DAYS, count))
        return pd.DataFrame({"id": [f"{name}{tag}{i}" for i in range(count)], "day": days} | drawn)

    numbers, kinds = random.lognormal(size=50).round(2), [f"kind{tag}", "plain", "fine"]
    tables = {"customer": table("c", 14, income=[*numbers, np.nan], kind=kinds)}
    tables["customer"].loc[:7, "day"] = day(first)
    known = [*customers, *tables["customer"]["id"]]
    tables["order"] = table("o", 160, customer=known, amount=numbers, late=["no", "yes"])
    tables["order"]["note"] = random.choice([f"red {tag}box", "blue box", "red bag"], 160)
    sold = [*orders, *tables["order"]["id"]]
    tables["line"] = table("l", 200, order=tables["order"]["id"], product=range(6), units=[1, 2, 5])
    tables["payment"] = table("p", 120, order=sold, paid=numbers)
    pages = ["home", "cart", f"a{tag}", f"z{tag}"]
    tables["view"] = table("v", 250, customer=known, page=pages, seconds=numbers)
    tables["friend"] = table("f", 25, one=known, other=known)
    tables["example"] = table("e", 150, customer=known, worth=numbers)
    tables["product"] = pd.DataFrame({"id": range(6), "price": [3, 1, 4, 1, 5, 9]})
    return tables


def other_future(tables, last, seed):
    """The same rows up to day `last`. Later ones are deleted, changed or new, in any place."""
    random = np.random.default_rng(seed)
    kept = {name: rows[rows["day"] <= day(last)] for name, rows in tables.items() if "day" in rows}
    # Earlier rows may refer to later ones. Those stay, on another day and with other values.
    later = {name: tables[name].drop(kept[name].index) for name in ("customer", "order")}
    later["customer"] = later["customer"].assign(income=-5.0, kind="plain")
    later["order"] = later["order"].assign(amount=1000.0, late="yes", customer="c0")
    for name, rows in later.items():
        moved = rows.assign(day=day(random.integers(last + 1, DAYS, len(rows))))
        kept[name] = pd.concat([kept[name], moved]).sort_index()
    kept["line"] = tables["line"][
        tables["line"]["order"].isin(kept["order"]["id"][kept["order"]["day"] <= day(last)])
    ]
    new = shop(seed + 1000, last + 1, "x", kept["customer"]["id"], kept["order"]["id"])
    changed = {"product": tables["product"]}
    for name, rows in kept.items():
        places = np.append(np.arange(len(rows)), random.uniform(-1, len(rows), len(new[name])))
        changed[name] = pd.concat([rows, new[name]]).iloc[places.argsort()].reset_index(drop=True)
    return changed


def describe(tables, task):
    def key(name, column, parent):
        ends = {"source": {"node": name}, "target": {"node": parent, "column": column}}
        return {"file": tables[name], "relation": f"{name}_{column}", **ends}

    def rows(name, relation, source, target, **more):
        ends = [{"node": node, "column": column} for node, column in (source, target)]
        entry = {"file": tables[name], "relation": relation, "time": "day"}
        return entry | {"source": ends[0], "target": ends[1]} | more

    columns = {
        "customer": {"numeric": ["income"], "categorical": ["kind"], "time": "day"},
        "order": {"numeric": ["amount"], "text": ["note"], "time": "day"},
        "line": {"numeric": ["units"], "time": {"from": "order"}},
        "payment": {"numeric": ["paid"], "time": "day"},
        "product": {"numeric": ["price"], "time": "static"},
    }
    split = {"valid_from": str(day(VALID).date()), "test_from": str(day(TEST).date())}
    predict = (
        TASKS[task] | {"split": split} | ({"file": tables["example"]} if task == "table" else {})
    )
    return {
        "nodes": {n: {"file": tables[n], "id": "id"} | own for n, own in columns.items()}
        | {"page": {}},
        "edges": [
            key("order", "customer", "customer"),
            key("line", "order", "order"),
            key("line", "product", "product"),
            key("payment", "order", "order"),
            rows("view", "viewed", ("customer", "customer"), ("page", "page"), numeric=["seconds"]),
            rows("friend", "knows", ("customer", "one"), ("customer", "other")),
        ],
        "predict": predict,
    }
