"""As-of features on generated orders, beside the same features in DuckDB's SQL.

Both start from columns in memory, in no order, and end with a matrix in the examples' order. rgsn's
time includes choosing its paths and windows, which the SQL is told.
"""

import functools
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

import rgsn
from rgsn.data.scaling import PARAMETERS, fit_numbers, scale_numbers
from rgsn.temporal.features import asof_features
from rgsn.temporal.timing import DAY, HOUR
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, seconds

SIZES = (1_000_000, 10_000_000)  # of events; a tenth as many examples, a hundredth as many entities
START, VALID, TEST, END = (day * DAY for day in (19_000, 19_500, 19_620, 19_730))
WINDOWS, SUMMED = [6 * HOUR, *(days * DAY for days in (1, 7, 30, 90))], [7 * DAY, 30 * DAY]
COLUMNS, HALF_LIVES = ("amount", "units"), (1.5, 6, 24)
# These weights of the decayed means overflow beyond 1,500 orders of a customer, which none has.
WEIGHTS = ", ".join(f"pow(2, n / {rows}) AS weight{i}" for i, rows in enumerate(HALF_LIVES))
WEIGHTED = f"""
    WITH numbered AS (
        SELECT *, row_number() OVER (PARTITION BY customer ORDER BY time) AS n FROM orders),
    weighted AS (SELECT *, {WEIGHTS} FROM numbered)"""


def generate(count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Orders and examples at any microsecond of two years."""
    random = np.random.default_rng(0)

    def rows(size: int) -> pd.DataFrame:
        times = random.integers(int(START * 1e6), int(END * 1e6), size).astype("datetime64[us]")
        return pd.DataFrame({"customer": random.integers(count // 100, size=size), "time": times})

    amounts, units = random.lognormal(3, 1, count), random.geometric(0.3, count)
    labels = random.integers(2, size=count // 10)
    return rows(count).assign(amount=amounts, units=units), rows(count // 10).assign(label=labels)


def with_rgsn(
    orders: pd.DataFrame, examples: pd.DataFrame, device: torch.device
) -> Callable[[], NDArray]:
    """Reads the tables. The result computes the features."""
    starts = [str(pd.Timestamp(start, unit="s").date()) for start in (VALID, TEST)]
    ends = {"source": {"node": "order"}, "target": {"node": "customer", "column": "customer"}}
    predict = {
        "node": "customer",
        "label": "label",
        "file": examples,
        "id": "customer",
        "at": "time",
    }
    dataset = rgsn.from_tables(
        {
            "nodes": {
                "order": {"file": orders, "numeric": COLUMNS, "time": "time"},
                "customer": {},
            },
            "edges": [{"file": orders, "relation": "by", **ends}],
            "predict": predict | {"split": {"valid_from": starts[0], "test_from": starts[1]}},
        }
    )

    def work() -> NDArray:
        values, fitted = asof_features(dataset, device)
        compared = [
            not feature.subject.startswith(("time of", "exists")) for feature in fitted.features
        ]
        return values[:, compared].numpy()  # the calendar is computed, but the SQL is spared it

    return work


def with_duckdb(
    query: str, orders: pd.DataFrame, examples: pd.DataFrame, _: torch.device
) -> Callable[[], NDArray]:
    """Loads the tables, with the columns scaled as rgsn scales them. The result runs the SQL."""
    import duckdb

    def in_seconds(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(time=frame["time"].astype("int64") / 1e6)

    orders = in_seconds(orders)
    connection = duckdb.connect(config={"threads": torch.get_num_threads()})
    connection.execute("SET enable_progress_bar = false")
    for name in COLUMNS:
        raw = orders[name].to_numpy(float)
        fitted = fit_numbers(raw[orders["time"] <= VALID])
        orders[name] = scale_numbers(raw, *(fitted[part] for part in PARAMETERS))
        orders[f"raw_{name}"] = raw / (abs(fitted["centre"]) + fitted["spread"])
    for name, frame in {"orders": orders, "examples": in_seconds(examples).reset_index()}.items():
        connection.from_df(frame).create(name)

    def work() -> NDArray:
        table = connection.sql(query).to_arrow_table()
        return np.column_stack([column.to_numpy() for column in table.columns])

    return work


def by_grouping() -> str:
    """Joins each example to all its earlier orders, and aggregates them."""

    def recent(window: float) -> str:
        return f"FILTER (o.time > e.time - {window})"

    counts = ["count(o.n)", *(f"count(o.n) {recent(window)}" for window in WINDOWS)]
    outputs = [f"CASE WHEN count(o.n) > 0 THEN ln(1 + {count}) END" for count in counts]
    outputs += [f"ln(1 + (e.time - {end}(o.time)) / {WINDOWS[0]})" for end in ("max", "min")]
    for name in COLUMNS:
        outputs += [f"arg_max({name}, o.n)", *(f"{kind}({name})" for kind in ("avg", "max", "min"))]
        outputs += [f"sum({name} * weight{i}) / sum(weight{i})" for i in range(len(HALF_LIVES))]
        sums = (f"sum(raw_{name}) {part}" for part in ["", *map(recent, SUMMED)])
        outputs += [f"asinh(coalesce({total}, 0))" for total in sums]
    return f"""{WEIGHTED}
        SELECT {", ".join(f"({output})::FLOAT" for output in outputs)}
        FROM examples e LEFT JOIN weighted o ON o.customer = e.customer AND o.time <= e.time
        GROUP BY e.index, e.time ORDER BY e.index"""


def by_windows() -> str:
    """Running aggregates by window functions, and an as-of join for each cut."""
    states = ["min(time) OVER w AS first_time"]
    outputs = ["ln(1 + coalesce(now.n, 0))"]
    outputs += [f"ln(1 + coalesce(now.n, 0) - coalesce(w{i}.n, 0))" for i in range(len(WINDOWS))]
    outputs = [f"CASE WHEN now.n > 0 THEN {count} END" for count in outputs]
    outputs += [f"ln(1 + (e.time - now.{time}) / {WINDOWS[0]})" for time in ("time", "first_time")]
    for name in COLUMNS:
        parts = {kind: f"{kind}({name}) OVER w" for kind in ("avg", "max", "min")}
        for i in range(len(HALF_LIVES)):
            parts[f"decayed{i}"] = f"sum({name} * weight{i}) OVER w / sum(weight{i}) OVER w"
        states += [f"{sql} AS {kind}_{name}" for kind, sql in parts.items()]
        states += [name, f"sum(raw_{name}) OVER w AS sum_{name}"]
        outputs += [f"now.{name}", *(f"now.{kind}_{name}" for kind in parts)]
        earlier = ["0", *(f"coalesce(w{WINDOWS.index(w)}.sum_{name}, 0)" for w in SUMMED)]
        outputs += [f"asinh(coalesce(now.sum_{name}, 0) - {part})" for part in earlier]
    joins = [
        f"ASOF LEFT JOIN running {name} ON e.customer = {name}.customer "
        f"AND e.time - {window} >= {name}.time"
        for name, window in [*((f"w{i}", w) for i, w in enumerate(WINDOWS)), ("now", 0)]
    ]
    return f"""{WEIGHTED},
        running AS MATERIALIZED (
            SELECT customer, time, n, {", ".join(states)} FROM weighted
            WINDOW w AS (PARTITION BY customer ORDER BY time ROWS UNBOUNDED PRECEDING))
        SELECT {", ".join(f"({output})::FLOAT" for output in outputs)}
        FROM examples e {" ".join(joins)} ORDER BY e.index"""


GROUPING = "DuckDB, join and group"
PEERS = {"DuckDB, as-of joins": by_windows, GROUPING: by_grouping}


def time_features(count: int, system: str, device: torch.device) -> Timings:
    """Times one run, after a small one that loads the compiled code."""
    prepare = functools.partial(with_duckdb, PEERS[system]()) if system in PEERS else with_rgsn
    made = list[NDArray]()
    prepare(*generate(10_000), device)()
    work, started = prepare(*generate(count), device), time.process_time()
    elapsed = seconds(lambda: made.append(work()), device)
    timing = {"seconds": elapsed, "cpu_seconds": time.process_time() - started}
    check = float(np.nansum(np.abs(made[0]), dtype=np.float64))
    return {about(count): timing | {"check": check, "columns": made[0].shape[1]}}


def about(count: int) -> str:
    """The name of the work."""
    return f"{count:,} events, {count // 10:,} examples"


def entries(device: torch.device) -> Iterator[Entry]:
    """Each size, by rgsn and by DuckDB."""
    for count in SIZES:
        # The as-of joins are the slower by far, and need 14 GB for the larger size.
        for system in (OURS, *PEERS) if count == SIZES[0] else (OURS, GROUPING):
            yield Entry(
                about(count), system, functools.partial(time_features, count, system), False
            )


TEMPORAL = Suite("As-of features", entries)
