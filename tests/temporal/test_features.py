"""As-of features beside joins that look at every row."""

import numpy as np
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.temporal.features import asof_features
from rgsn.temporal.history import History
from rgsn.temporal.reader import FAR_WIDTH, NEAR_WIDTH
from rgsn.temporal.timing import DAY, seeds_of
from tests.temporal.databases import TASKS, describe, shop


def instances(edges, node, at, steps):
    """(time, far node, last edge) of every walk from `node` whose edges all exist at `at`."""
    walks = [(-np.inf, node, -1)]
    for relation in steps:
        sources, targets, times = edges[relation]
        walks = [
            (max(time, times[row]), sources[row], row)
            for time, end, _ in walks
            for row in np.flatnonzero((targets == end) & (times <= at))
        ]
    return walks


def summaries(times, tables, at, fitted):
    """Every statistic of these instances, by subject and name."""
    found, windows = {("count", ""): np.log1p(len(times))}, {}
    for window in fitted.scales.windows:
        name = "in the last " + ("day" if window == DAY else f"{window / DAY:g} days")
        windows[name] = times > at - window
        found["count", name] = np.log1p(windows[name].sum())
    for name, pick in [("of the last", max), ("of the first", min)] if len(times) else []:
        found["age", name] = np.log1p((at - pick(times)) / fitted.scales.unit)
    later = (np.unique(times) > times[:, None]).sum(1)
    for columns, x in tables:
        for column, values in zip(columns, x.double().numpy().T, strict=True):
            amounts = values
            if column.scaling:
                centre, spread, scale = column.scaling
                amounts = (np.sinh(values * scale) * spread + centre) / (abs(centre) + spread)
            own = {f"sum {name}": np.arcsinh(amounts[seen].sum()) for name, seen in windows.items()}
            own["sum"] = np.arcsinh(amounts.sum())
            if len(times):
                own |= {"last": values[later == 0].mean(), "mean": values.mean()}
                own |= {"max": values.max(), "min": values.min()}
                for rows in (1.5, 6, 24):
                    own[f"half-life {rows}"] = np.average(values, weights=0.5 ** (later / rows))
            found |= {(column.name, name): value for name, value in own.items()}
    return found


@pytest.mark.parametrize(("seed", "task"), list(enumerate(TASKS)))
def test_every_summary_equals_a_walk_over_all_edges(seed, task, monkeypatch):
    monkeypatch.setattr("rgsn.temporal.reader.PART", 300)
    dataset = rgsn.from_tables(describe(shop(seed), task))
    (values, fitted), history, seeds = asof_features(dataset), History(dataset), seeds_of(dataset)
    edges = {r: [p.numpy() for p in (*t[:2], t.times)] for r, t in history.edges.items()}
    matrices = {key: columns.matrix(history) for key, columns in fitted.columns.items()}
    paths = [path for path, kept in fitted.paths.items() for _ in kept]
    assert max(len(path.steps) for path in paths) > 1
    assert any(path.anchor and path.steps for path in paths)
    for example in np.random.default_rng(seed).choice(len(values), 8):
        at = float(seeds.until[example])
        for path in (path for path in fitted.paths if path.steps):
            node = int(seeds.nodes[example])
            for relation in path.anchor:  # the latest; of equals, the last in the table
                walks = instances(edges, node, at, [relation])
                node = max(walks, key=lambda walk: (walk[0], walk[2]))[1] if walks else -1
            times, *rows = np.array(instances(edges, node, at, path.steps)).reshape(-1, 3).T
            width, last = NEAR_WIDTH if path.rank <= 1 else FAR_WIDTH, path.steps[-1]
            tables = [
                (fitted.columns[owner, width].columns, matrices[owner, width][own.astype(int)])
                for owner, own in zip((last[0], last), rows, strict=True)
            ]
            wanted = summaries(times, tables, at, fitted)
            if node < 0:
                wanted = {key: value for key, value in wanted.items() if key[0] != "count"}
            own = [index for index, other in enumerate(paths) if other == path]
            keys = [(fitted.features[i].subject, fitted.features[i].statistic) for i in own]
            wanted = torch.tensor([wanted.get(key, np.nan) for key in keys])
            wanted = wanted.float().nan_to_num(np.nan, np.nan)  # a static row has no age
            torch.testing.assert_close(
                values[example, own], wanted, equal_nan=True, rtol=1e-4, atol=1e-4
            )


def test_named_features_equal_a_join_of_the_users_tables():
    tables = shop(5)
    dataset = rgsn.from_tables(describe(tables, "table"))
    found = asof_features(dataset)
    found = pd.DataFrame(found.values.numpy(), columns=found.names)
    examples, joined = tables["example"], tables["customer"].set_index("id")["day"]
    examples = examples[examples["day"] >= examples["customer"].map(joined)]
    amount = dataset.encoders["order"][0]
    for row, (_, at, customer, _) in examples.iterrows():
        orders = tables["order"].query("customer == @customer and day <= @at")
        recent = orders[orders["day"].clip(joined[customer]) > at - pd.Timedelta(days=10)]
        paid = tables["payment"].query("day <= @at").merge(orders, left_on="order", right_on="id")
        known = (
            tables["example"].query("customer == @customer")["day"] + pd.Timedelta(days=10) <= at
        )
        counts = {
            "customer/order: count (in the last 10 days)": len(recent),
            "customer/order/payment: count": len(paid),
            "customer/outcome: count": known.sum(),
        }
        assert np.expm1(found.loc[row, list(counts)]).round().tolist() == list(counts.values())
        total = np.sinh(found.loc[row, "customer/order: amount (sum in the last 10 days)"])
        typical = amount["centre"] + amount["spread"]
        assert total * typical == pytest.approx(recent["amount"].sum(), abs=1e-3)


def test_the_default_finds_a_count_in_a_window_and_a_known_label():
    random = np.random.default_rng(0)
    tickets = pd.DataFrame({"day": random.uniform(0, 400, 1200).round(3)})
    tickets["user"], tickets["team"] = random.integers(30, size=1200), random.integers(4, size=1200)
    earlier = tickets["day"].to_numpy()[:, None] - tickets["day"].to_numpy()
    same = tickets["user"].to_numpy()[:, None] == tickets["user"].to_numpy()
    busy = (same & (earlier > 0) & (earlier < 16)).sum(1) >= 3
    tickets["urgent"] = busy | (tickets["user"] < 6)
    edges = [
        {"file": tickets, "relation": name, "source": {"node": "ticket"}}
        | {"target": {"node": name, "column": name}}
        for name in ("user", "team")
    ]
    nodes = {"ticket": {"file": tickets, "time": "day"}, "user": {}, "team": {}}
    predict = {"node": "ticket", "label": "urgent", "known_after": 2}
    predictor = rgsn.Predictor.fit(
        rgsn.from_tables({"nodes": nodes, "edges": edges, "predict": predict})
    )
    assert predictor.metrics["test_roc_auc"] > 0.97


def test_with_little_room_every_near_table_keeps_its_counts(monkeypatch):
    monkeypatch.setattr("rgsn.temporal.features.MOST_COLUMNS", 15)
    names = asof_features(rgsn.from_tables(describe(shop(0), "table"))).names
    assert len(names) == 30
    for path in ("order", "page", "knows", "outcome", "order/payment"):
        assert f"customer/{path}: count" in names
