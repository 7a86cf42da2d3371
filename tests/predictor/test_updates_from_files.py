"""`update_to` on files, which reads only what has changed, and the state that it keeps on disk."""

import os
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

import rgsn
from rgsn.errors import DataError
from rgsn.graph import growing, snapshots
from rgsn.graph.growing import Growing
from rgsn.predictor import known, live
from tests.predictor.test_live import assert_same
from tests.shops import edit, trained

DESCRIPTION = {
    "nodes": {
        "item": {"file": "items.csv", "id": "id", "numeric": "size"},
        "user": {"file": "users.csv", "id": "id"},
        "tag": {},
    },
    "edges": [
        {"file": file, "relation": relation, "source": source, "target": target} | more
        for file, relation, source, target, more in [
            ("likes.csv", "likes", ("user", "user"), ("item", "item"), {}),
            ("rates.csv", "rates", ("user", "user"), ("item", "item"), {"weight": "stars"}),
            ("follows", "follows", ("user", "a"), ("user", "b"), {}),
            ("items.csv", "tags", ("tag", "tag"), ("item", "id"), {}),
        ]
        for source, target in [[{"node": n, "column": c} for n, c in (source, target)]]
    ],
    "predict": {"node": "item", "label": "kind"},
}


class Tables:
    """A folder of tables that rows can be appended to at random."""

    def __init__(self, seed=0, description=DESCRIPTION):
        self.random, self.users, self.items, self.parts = random.Random(seed), 0, 0, 0
        Path("t/follows").mkdir(parents=True)
        Path("t/graph.yaml").write_text(yaml.safe_dump(description))
        headers = "id,size,tag,kind", "id,town", "A title\n\nuser,item", "user,item,stars"
        for name, header in zip(("items", "users", "likes", "rates"), headers, strict=True):
            Path(f"t/{name}.csv").write_text(f"{header}\n")
        for name, count in {"users": 40, "items": 80, "likes": 200, "rates": 90}.items():
            self.append(name, count)
        self.append("follows", 30)

    def append(self, name, count):
        if name == "follows":
            self.parts += 1
            Path(f"t/follows/{self.parts:02}.csv").write_text("a,b\n")
        path = Path(f"t/follows/{self.parts:02}.csv" if name == "follows" else f"t/{name}.csv")
        edit(path, "", "".join(f"{self.row(name)}\n" for _ in range(count)))

    def row(self, name):
        pick = self.random.randrange
        if name == "users":
            self.users += 1
            return f"{self.users - 1},x"
        if name == "items":
            self.items += 1
            return f"i{self.items - 1},{pick(99)}.5,t{pick(self.items // 9 + 1)},k{pick(3)}"
        user, item = f"{pick(self.users)}{'.0' * pick(2)}", f"i{pick(self.items)}"
        rest = {"likes": f'"{item}"', "rates": f"{item},{pick(1, 6)}", "follows": pick(self.users)}
        return f"{user},{rest[name]}"


@pytest.fixture
def whole_reads(monkeypatch):
    """Counts how often `Live` reads all the tables."""
    calls, read = [], live.read_newer
    monkeypatch.setattr(live, "read_newer", lambda *given: calls.append(1) or read(*given))
    return calls


def started(*options):
    predictor = trained("t", "train.epochs=1", *options)
    (following := predictor.live()).update_to("t")
    return predictor, following


@pytest.mark.parametrize("model", ["rgsn", "rgsn-plus"])
def test_appended_rows_give_what_reading_all_tables_gives(model, whole_reads):
    tables = Tables(model)
    predictor, following = started(f"model={model}")
    following.save("live.pt")
    for names in "likes", "users likes", "items", "rates", "follows", "", "items users rates":
        for name in names.split():
            tables.append(name, 3)
        following = rgsn.Live.load("live.pt", predictor, mapped=True)
        update, newer = following.update_to("t"), predictor.on("t")
        following.save("live.pt")
        assert_same(following, newer.predict(top=9))
        assert sorted(update.notes) == sorted(n for n in newer.dataset.notes if "skipped" not in n)
    assert len(whole_reads) == 1
    assert_same(rgsn.Live.load("live.pt", predictor), newer.predict(top=9))


def swap_two_rows(path):
    """Keeps the file's size and its time stamp."""
    before, lines = path.stat(), path.read_text().splitlines()
    (a, b), (c, d) = (line.split(",") for line in lines[-2:])
    path.write_text("\n".join([*lines[:-2], f"{a},{d}", f"{c},{b}", ""]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


EDITS = {
    "in place": lambda: swap_two_rows(Path("t/likes.csv")),
    "and appended": lambda: (
        swap_two_rows(Path("t/likes.csv")),
        edit(Path("t/likes.csv"), "", "1,i1\n"),
    ),
    "emptied": lambda: Path("t/likes.csv").write_text("user,item\n1,i1\n"),
    "a part gone": lambda: Path("t/follows/01.csv").rename("t/gone.csv"),
    "a foreign key": lambda: edit(Path("t/items.csv"), ",t0,", ",t1,"),
    "the description": lambda: edit(Path("t/graph.yaml"), "column: a", "column: b"),
    "a row goes on": lambda: edit(Path("t/rates.csv"), "", "0\n"),
    "a decimal mark": lambda: edit(Path("t/rates.csv"), "", '\n1,i1,"1,5"\n'),
}


@pytest.mark.parametrize("name", EDITS)
def test_no_edit_is_missed(name, whole_reads):
    Tables().append("follows", 5)
    edit(Path("t/rates.csv"), "", "2,i2,1.250" + "\n" * (name != "a row goes on"))
    predictor, following = started("model=rgsn")
    EDITS[name]()
    following.update_to("t")
    assert len(whole_reads) == 2
    assert_same(following, predictor.on("t").predict(top=9))


def test_a_new_node_brings_the_edges_that_dangled():
    likes, *others = DESCRIPTION["edges"]
    lenient = likes | {"source": likes["source"] | {"dangling": "skip"}}
    tables = Tables(0, DESCRIPTION | {"edges": [lenient, *others]})
    edit(Path("t/likes.csv"), "", "40,i1\n")
    predictor, following = started("model=rgsn")
    tables.append("users", 1)
    assert "i1" in set(following.update_to("t").predictions.id)
    assert_same(following, predictor.on("t").predict(top=9))


def test_edited_features_need_only_their_table(whole_reads):
    Tables(0, DESCRIPTION | {"edges": DESCRIPTION["edges"][:3]} | without_tags())
    predictor, following = started("model=rgsn")
    edit(Path("t/items.csv"), "i7,", "i7,1")
    assert "i7" in set(following.update_to("t").predictions.id)
    assert len(whole_reads) == 1
    assert_same(following, predictor.on("t").predict(top=9))


def without_tags():
    return {"nodes": {name: DESCRIPTION["nodes"][name] for name in ("item", "user")}}


def test_a_bad_new_row_is_refused_by_its_place_and_changes_nothing():
    tables = Tables()
    predictor, following = started("model=rgsn")
    tables.append("users", 1)
    edit(Path("t/likes.csv"), "", "40,i1\n3,nil\n")
    with pytest.raises(DataError, match=r"likes.csv, row 205, column item: no item has the id"):
        following.update_to("t")
    edit(Path("t/likes.csv"), "3,nil\n", "")
    following.update_to("t")
    assert_same(following, predictor.on("t").predict(top=9))


def test_a_change_made_in_python_is_undone_by_unchanged_files():
    Tables()
    predictor, following = started("model=rgsn")
    following.update(add_edges={"likes": [("1", "i1")]})
    assert "i1" in set(following.update_to("t").predictions.id)
    assert_same(following, predictor.predict(top=9))


def test_rows_that_arrive_during_reading_count_once(monkeypatch):
    tables, read = Tables(), live.read_additions
    predictor, following = started("model=rgsn")
    tables.append("likes", 1)
    with monkeypatch.context() as patch:
        patch.setattr(live, "read_additions", lambda *a: tables.append("likes", 1) or read(*a))
        following.update_to("t")
    assert following.update_to("t").recomputed == 0
    assert_same(following, predictor.on("t").predict(top=9))


def opened(path):
    with snapshots.opening(Path(path), 1, "a state", mapped=True) as (state, base):
        return state, base


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_state_has_every_write_however_it_was_stored(monkeypatch, seed):
    monkeypatch.setattr(growing, "ALWAYS_TRACKED", 0)
    monkeypatch.setattr(growing, "LEAST_SPARE", 0)
    torch.manual_seed(seed)
    expected, path, kinds = [torch.rand(4000, 4), torch.rand(60, 4)], Path("state"), set()
    snapshots.save(path, 1, {"rows": list(map(Growing, expected)), "step": -1})
    for step in range(25):
        state, base = opened(path)
        assert state["step"] == step - 1
        for index, rows in enumerate(state["rows"]):
            assert rows.rows.equal(expected[index])
            more = rows.extend(int(torch.randint(9, ()))).uniform_()
            ids, values = torch.randperm(len(rows.rows))[:12], torch.rand(12, 4)
            expected[index] = torch.cat([expected[index], more]).index_copy(0, ids, values)
            rows.put(ids, values)
        snapshots.save(path, 1, state | {"step": step}, base)
        kinds.add(Path("state.changes").exists())
    assert kinds == {False, True}


def test_changes_that_belong_to_another_state_are_passed_over():
    path = Path("state")
    snapshots.save(path, 1, {"rows": Growing(torch.zeros(9000))})
    before, (state, base) = path.read_bytes(), opened(path)
    state["rows"].put(torch.tensor([3]), torch.ones(1))
    snapshots.save(path, 1, state, base)
    assert path.read_bytes() == before
    assert opened(path)[0]["rows"].rows.sum() == 1
    shutil.copy("state.changes", "left")
    snapshots.save(path, 1, {"rows": Growing(torch.full((9000,), 2.0))})
    Path("left").rename("state.changes")  # as a crash just before its removal leaves it
    assert opened(path)[0]["rows"].rows.eq(2).all()
    Path("state.changes").write_text("notes")
    with pytest.raises(FileExistsError, match="was not written by rgsn"):
        snapshots.save(path, 1, state)


def test_ids_are_found_alike_by_scans_and_by_a_dictionary():
    ids = known.IdList.of([*map(str, range(200)), "7.0x", "True"])
    for step in range(2 * known.MOST_SCANS):
        found = ids.number(["7.0", "true", f"new{step}", f"new{step} ", "007"])
        assert found.tolist() == [7, 201, *[202 + step + bool(step)] * 2, 203]
    ids.truncate(202)
    assert ids.find(["new0", "199"]).tolist() == [-1, 199]
    assert ids.find(pd.Series(range(201, 0, -1)).astype(str).tolist())[:3].tolist() == [-1, -1, 199]
