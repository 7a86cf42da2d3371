"""Tasks on real tables, as descriptions for `rgsn.from_tables`.

Each takes the folder that holds `chinook/`, `ergast/`, `imdb-wide/` and `cora/`. Their splits are
random, so they ask for a missing value of a past row, not for a forecast.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

EXAMPLES = Path(__file__).parents[1] / "examples"
Description = dict[str, Any]


def _key(frame: pd.DataFrame, node: str, other: str, column: str) -> Description:
    """The foreign key `column` in the table of `node`."""
    ends = {"source": {"node": node}, "target": {"node": other, "column": column}}
    return {"file": frame, "relation": f"{node}_{other}", **ends}


def chinook(data: Path, **predict: str) -> Description:
    """A music shop. Something of each track is predicted."""
    path = (data / "chinook/chinook.sqlite").absolute()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as shop:
        track, album, listed, line, invoice = (
            pd.read_sql(f"select * from {name}", shop)
            for name in ("Track", "Album", "PlaylistTrack", "InvoiceLine", "Invoice")
        )
    # A track's size in bytes is its length times a bit rate, so it is left out for that task.
    numbers = ["UnitPrice"] + ["Milliseconds", "Bytes"] * ("value" not in predict)
    columns = {"numeric": numbers, "categorical": ["MediaTypeId"], "text": ["Name", "Composer"]}
    columns["categorical"] += ["GenreId"] * ("value" in predict)
    pairs = [(listed, "lists", "playlist", "PlaylistId"), (line, "sells", "invoice", "InvoiceId")]
    edges = [
        {"file": frame, "relation": name, "source": {"node": node, "column": column}}
        | {"target": {"node": "track", "column": "TrackId"}}
        for frame, name, node, column in pairs
    ]
    return {
        "nodes": {
            "track": {"file": track, "id": "TrackId", **columns},
            "album": {"file": album, "id": "AlbumId", "text": ["Title"]},
            "invoice": {"file": invoice, "id": "InvoiceId", "categorical": ["BillingCountry"]},
            "artist": {},
            "playlist": {},
        },
        "edges": [
            *edges,
            _key(track, "track", "album", "AlbumId"),
            _key(album, "album", "artist", "ArtistId"),
        ],
        "predict": {"node": "track", **predict},
    }


def ergast(data: Path, **predict: str) -> Description:
    """Formula 1. Something of each result is predicted, from its grid place, race and entrant."""
    result, race, driver, team, status = (
        pd.read_csv(data / f"ergast/{name}.csv.gz", na_values=[r"\N"], keep_default_na=False)
        for name in ("results", "races", "drivers", "constructors", "status")
    )
    outcome = result.statusId.map(status.set_index("statusId").status)
    result = result.assign(podium=result.positionOrder <= 3, accident=outcome == "Accident")
    return {
        "nodes": {
            "result": {"file": result, "id": "resultId", "numeric": ["grid"]},
            "race": {"file": race, "id": "raceId", "numeric": ["year", "round"]},
            "driver": {
                "file": driver,
                "id": "driverId",
                "date": "dob",
                "categorical": "nationality",
            },
            "team": {"file": team, "id": "constructorId", "categorical": ["nationality"]},
            "circuit": {},
        },
        "edges": [
            _key(result, "result", "race", "raceId"),
            _key(result, "result", "driver", "driverId"),
            _key(result, "result", "team", "constructorId"),
            _key(race, "race", "circuit", "circuitId"),
        ],
        "predict": {"node": "result", **predict},
    }


def example(name: str, data: Path, value: str | None = None) -> Description:
    """A graph of examples/. With `value`, that numeric column is predicted instead of its label."""
    description = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_bytes())
    for entry in (*description["nodes"].values(), *description["edges"]):
        if entry:
            entry["file"] = str(data.absolute() / name / entry["file"])
    if value:
        node = description["predict"]["node"]
        description["nodes"][node]["numeric"].remove(value)
        description["predict"] = {"node": node, "value": value}
    return description


class RealTask(NamedTuple):
    folder: str
    words: str
    describe: Callable[[Path], Description]


TASKS = {
    "genre": RealTask("chinook", "a track's genre", partial(chinook, label="GenreId")),
    "length": RealTask("chinook", "a track's length, ms", partial(chinook, value="Milliseconds")),
    "podium": RealTask("ergast", "a podium (12%)", partial(ergast, label="podium")),
    "accident": RealTask("ergast", "an accident (4%)", partial(ergast, label="accident")),
    "gross": RealTask(
        "imdb-wide", "a film's gross, $", partial(example, "imdb-wide", value="gross")
    ),
    "rating": RealTask(
        "imdb-wide", "a film's rating", partial(example, "imdb-wide", value="imdb_score")
    ),
    "genres": RealTask("imdb-wide", "a film's genres", partial(example, "imdb-wide")),
    "topic": RealTask("cora", "a paper's topic", partial(example, "cora")),
}
