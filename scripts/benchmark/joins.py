"""What a user would write without rgsn: aggregates in DuckDB, then LightGBM. A script of its own.

python joins.py FOLDER TASK

It reads the shop of `scripts.benchmark.tables`, and prints its validation score. The trees have
LightGBM's default settings, and stop at their lowest validation loss.
"""

import sys

import duckdb
import lightgbm
import numpy as np

CATEGORIES = 12
BASKET = [
    "count(o.amount)",
    *(f"{f}({c})" for c in ("amount", "units", "price") for f in ("avg", "sum", "min", "max")),
    *(f"avg((category = 'category {k}')::INT)" for k in range(CATEGORIES)),
]
RECENT = [
    *(f"count(o.amount) FILTER (e.at - o.day < {days})" for days in (7, 30, 90)),
    *(f"sum(o.amount) FILTER (e.at - o.day < {days})" for days in (7, 30, 90)),
    "e.at - max(o.day)",
    "e.at - min(o.day)",
]
TABLES = """
    SET enable_progress_bar = false;
    CREATE TABLE c AS FROM 'customers.csv';
    CREATE TABLE o AS FROM 'orders.csv' JOIN 'products.csv' USING (product)"""
OWN = "age, income, dense_rank() OVER (ORDER BY plan), dense_rank() OVER (ORDER BY city)"
PRESENT = f"""
    SELECT split, {{label}}, {OWN}, basket.* EXCLUDE (customer) FROM c LEFT JOIN
    (SELECT customer, {", ".join(BASKET)} FROM o GROUP BY customer) basket USING (customer)"""
# The examples that rgsn makes: every 30 days, with no window across the start of a split.
FORECAST = f"""
    WITH e AS (SELECT customer, DATE '2024-05-01' + 30 * step::INT AS at,
        if(step < 0, 'train', 'valid') AS split FROM c, range(-4, 1) steps(step)),
    past AS (SELECT e.*, {", ".join(BASKET + RECENT)}
        FROM e LEFT JOIN o ON o.customer = e.customer AND o.day <= e.at
        GROUP BY e.customer, e.at, e.split)
    SELECT past.split, EXISTS (
        FROM o WHERE o.customer = past.customer AND o.day > past.at AND o.day <= past.at + 30),
        {OWN}, past.* EXCLUDE (customer, "at", split)
    FROM past JOIN c USING (customer)"""
OBJECTIVES: dict[str, dict] = {
    "churned": {"objective": "binary"},
    "segment": {"objective": "multiclass", "num_class": 10},
    "spend": {"objective": "l1"},
    "forecast": {"objective": "binary"},
}


def main(folder: str, task: str) -> None:
    """Trains, and prints the score that rgsn leads with on this task."""
    connection = duckdb.connect(config={"file_search_path": folder}).execute(TABLES)
    query = FORECAST if task == "forecast" else PRESENT.format(label=task)
    split, *columns = connection.sql(query).to_arrow_table().columns
    y, *features = (column.cast("double", safe=False).to_numpy() for column in columns)
    x, (train, valid) = (
        np.column_stack(features),
        (split.to_numpy() == s for s in ("train", "valid")),
    )
    options = OBJECTIVES[task] | {"verbosity": -1}
    rows, held = (lightgbm.Dataset(x[part], y[part]) for part in (train, valid))
    stop = lightgbm.early_stopping(30, verbose=False)
    model = lightgbm.train(options, rows, 1000, [held], callbacks=[stop])
    predicted, y = np.asarray(model.predict(x[valid])), y[valid]
    if task == "spend":
        print(abs(predicted - y).mean())
    elif task == "segment":
        print((predicted.argmax(1) == y).mean())
    else:
        no, yes = np.sort(predicted[y == 0]), predicted[y == 1]
        print((no.searchsorted(yes) + no.searchsorted(yes, "right")).mean() / (2 * len(no)))


if __name__ == "__main__":
    main(*sys.argv[1:])
