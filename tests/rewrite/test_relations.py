from dataclasses import replace
from itertools import product

import dgl
import pytest
import torch
import yaml

from rgsn.data.raw import RawGraph
from rgsn.errors import SettingError
from rgsn.graph import with_reverses
from rgsn.rewrite import Pattern, types_of, with_relations
from tests.graphs import dataset_of, random_dataset

WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")


@pytest.fixture(scope="module")
def dataset():
    base = random_dataset(reverse=False)
    edges = {r: tuple(end.numpy() for end in ends) for r, ends in base.given_edges().items()}
    splits = {name: ids.numpy() for name, ids in base.splits.items()}
    years = (2000 + torch.arange(40) * 7 % 11).numpy()
    raw = RawGraph(
        base.counts, edges, base.features, "paper", 3, base.labels.numpy(), splits, years
    )
    fame = torch.arange(50.0).index_fill(0, torch.arange(0, 50, 3), torch.nan)
    return replace(raw.to_dataset("toy", "user"), attributes={"author": {"h index": fame}})


def pairs(ends):
    return set(zip(*(end.tolist() for end in ends), strict=True))


def added(dataset, definition):
    edges = with_relations(dataset, {"new": definition}).given_edges()
    return next(pairs(ends) for relation, ends in edges.items() if relation[1] == "new")


@pytest.mark.parametrize(
    ("path", "steps"),
    [
        ("paper/author/paper", ["rev_writes", "writes"]),
        ("author/paper/cites/field", ["writes", "cites", "about"]),
        ("author/paper/field/paper/author", ["writes", "about", "rev_about", "rev_writes"]),
    ],
)
def test_a_meta_path_joins_the_pairs_that_dgl_reaches(dataset, path, steps):
    assert added(dataset, path) == pairs(dgl.metapath_reachable_graph(dataset.graph, steps).edges())


FORMS = yaml.safe_load("""
- match: source <-writes- a -writes-> target
  where: [source != target, 'a["h index"] > 9 and source.year <= target.year']
  unless: target -cites-> source
- |
  match source:paper <-- a:author --> target:paper where source != target
  where a["h index"] > 9 and source.year <= target.year
  unless target -cites-> source
- pattern:
  - match p <-writes- a, a -writes-> q where p != q and a["h index"] > 9
  - where p.year <= q.year
  - unless q -cites-> p
  source: p
  target: q
""")


@pytest.mark.parametrize("form", [*FORMS, Pattern])
def test_guards_inequalities_and_negation_in_every_form(dataset, form):
    writes, cites = (pairs(dataset.given_edges()[relation]) for relation in (WRITES, CITES))
    expected = {
        (p, q)
        for (a, p), (b, q) in product(writes, writes)
        if a == b and a > 9 and a % 3 and p != q and dataset.years[p] <= dataset.years[q]
    }
    assert any((q, p) in cites for p, q in expected)
    form = Pattern(types_of(dataset), FORMS[1]) if form is Pattern else form
    assert added(dataset, form) == {(p, q) for p, q in expected if (q, p) not in cites}


def test_definitions_are_kept_as_plain_data_that_gives_the_same_relations(dataset):
    types = types_of(dataset)
    forms = [*FORMS, "paper/author/paper", Pattern(types, FORMS[1])]
    new = with_relations(dataset, {f"r{number}": form for number, form in enumerate(forms)})
    kept = yaml.safe_load(yaml.safe_dump(new.patterns))
    assert with_relations(dataset, kept).fingerprint == new.fingerprint
    named = Pattern(types, "match source -cites-> target where source.year > since", since=2005)
    assert with_relations(dataset, {"new": named}).patterns == {}


def test_new_relations_get_reverses_like_the_others_and_can_be_built_on(dataset):
    later = {"match": "source -cites-> target", "where": "source.year > target.year"}
    relations = {"topic": "author/paper/field", "later": later, "ahead": later | {"reverse": False}}
    relations["both"] = "match source -topic-> f <-topic- target"
    new = with_relations(dataset, relations)
    edges = {r[1]: pairs(new.graph.edges(etype=r)) for r in new.schema.relations}
    assert edges["rev_topic"] == {(b, a) for a, b in edges["topic"]}
    assert edges["later"] == edges["ahead"] | {(b, a) for a, b in edges["ahead"]} != edges["ahead"]
    assert edges["both"] == added(dataset, "author/paper/field/paper/author")
    for relation, ends in dataset.given_edges().items():
        assert pairs(new.given_edges()[relation]) == pairs(ends)
    assert new.attributes is dataset.attributes
    assert new.fingerprint != dataset.fingerprint


def test_pairs_through_a_hub_are_found_without_listing_its_instances():
    papers = torch.arange(60_000).numpy()
    edges = {WRITES: (papers % 30, papers), ("paper", "in", "venue"): (papers, papers * 0)}
    hub = dataset_of({"paper": 60_000, "author": 30, "venue": 1}, with_reverses(edges), {})
    path = {"pattern": "author/paper/venue/paper/author", "row_budget": 60_000}
    assert added(hub, path) == set(product(range(30), repeat=2))
    with pytest.raises(SettingError, match="3,600,000,000 rows, and the budget is 50,000,000"):
        added(hub, "paper/venue/paper")


@pytest.mark.parametrize(
    ("name", "definition", "message"),
    [
        ("new", "match source -cites-> target where source.label == 1", "no attribute label"),
        ("new", "match source -cites-> target where source.split == 1", "Choose from: year"),
        ("new", "match source -cites-> target where open('x', 'w')", "not something that a rule"),
        ("new", "match source -cites-> target where source.__class__", "no attribute __class__"),
        ("new", "match source -cites-> target\ndelete source", "changes nothing"),
        ("new", "match a -cites-> b", "source and target, but names a, b"),
        ("new", "paper/editor", "editor cannot be reached"),
        ("new", {"macth": "a -cites-> b"}, "no key macth"),
        ("new", {"match": {"a": "paper"}}, "match must be text"),
        ("new", {"pattern": "paper/author", "reverse": "no"}, "reverse must be like True"),
        ("new", None, "must be text"),
        ("cites", "paper/author/paper", "already has"),
        ("rev_new", "paper/author/paper", "does not start with rev_"),
    ],
)
def test_a_bad_definition_is_refused_by_name(dataset, name, definition, message):
    with pytest.raises(SettingError, match=f"The relation {name}: .*{message}"):
        with_relations(dataset, {name: definition})
