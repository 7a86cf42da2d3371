from collections import Counter

import dgl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.testing import assert_close

from rgsn.data.statistics import describe
from rgsn.errors import SettingError
from rgsn.graph import Block, metapaths, views
from rgsn.ops import Instances
from tests import archives
from tests.graphs import dataset_of, random_dataset, with_reverses
from tests.oracle import instances_of

PATHS = [
    "paper/paper",
    "paper/author/paper",
    "field/paper/author",
    "paper/author/institution/author/paper",
]


@given(seed=st.integers(0, 99), text=st.sampled_from(PATHS))
def test_products_and_numbering_agree_with_listing_the_instances(seed, text):
    dataset = random_dataset(seed)
    path, whole = metapaths.parse(dataset.schema, text), Block.of(dataset.graph)
    listed, matrix = instances_of(dataset.graph, path), metapaths.matrix_of(whole, path)
    assert dict(matrix.todok().items()) == Counter((nodes[-1], nodes[0]) for nodes in listed)
    reachable = dgl.metapath_reachable_graph(dataset.graph, list(path))
    assert matrix.nnz == reachable.num_edges()

    instances = Instances([whole.edges[step] for step in path], whole.sizes[path[0][0]])
    targets = torch.randperm(matrix.shape[0])
    edges, paths = instances.all_into(targets)
    assert sorted(map(tuple, paths.tolist())) == sorted(listed)
    assert torch.equal(paths[:, -1], targets.repeat_interleave(edges.degrees).int())
    assert describe(dataset, [text]).metapaths[0][1] == len(listed)

    edges, paths = instances.draw_into(targets, 3, metapaths.adjacency_of(matrix), seed)
    drawn = set(map(tuple, paths.tolist()))
    assert len(drawn) == len(paths)
    assert drawn <= set(listed)
    assert torch.equal(edges.degrees, instances.counts[targets].clamp(max=3))


def test_an_instance_is_drawn_in_proportion_to_its_pair_s_count_to_the_minus_quarter():
    # Paper 0 shares 16 authors with itself and with paper 1, and one with paper 2.
    ends = [*range(16), *range(16), 0], [0] * 16 + [1] * 16 + [2]
    dataset = dataset_of(
        {"paper": 4, "author": 16}, with_reverses({("author", "writes", "paper"): ends}), {}
    )
    path, whole = metapaths.parse(dataset.schema, "paper/author/paper"), Block.of(dataset.graph)
    instances = Instances([whole.edges[step] for step in path], 4)
    pairs = metapaths.adjacency_of(metapaths.matrix_of(whole, path))
    draws = Counter(
        tuple(instances.draw_into(torch.tensor([0]), 1, pairs, key)[1][0].tolist())
        for key in range(6800)
    )
    assert len(draws) == 33
    assert (
        chisquare(list(draws.values()), [400 if nodes[0] == 2 else 200 for nodes in draws]).pvalue
        > 0.001
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("film/paper", "must start with"),
        ("paper", "must start with"),
        ("paper/institution", "cannot be reached"),
        ("paper/author", "ambiguous"),
    ],
)
def test_a_bad_meta_path_says_what_is_possible(text, message):
    schema = random_dataset(
        edges={("author", "writes", "paper"): 9, ("author", "edits", "paper"): 9}
    ).schema
    with pytest.raises(SettingError, match=message):
        metapaths.parse(schema, text)
    assert [step[1] for step in metapaths.parse(schema, "paper/rev_edits/writes")] == [
        "rev_edits",
        "writes",
    ]


def test_a_meta_path_through_a_hub_is_refused_before_it_is_built():
    papers = torch.arange(100_000)
    edges = with_reverses({("paper", "about", "field"): (papers, papers * 0)})
    dataset = dataset_of({"paper": len(papers), "field": 1}, edges, {})
    with pytest.raises(SettingError, match="10,000,000,000 pairs"):
        views.metapath_counts(
            dataset,
            views.Options(
                "paper",
            ),
        )
    with pytest.raises(SettingError, match="10,000,000,000 instances"):
        views.metapath_instances(dataset, views.Options("paper", full_batch=True))


def test_sign_s_hops_are_means_over_the_merged_graph():
    dataset = random_dataset()
    graph = views.heterogeneous(
        dataset,
        views.Options(
            "paper",
        ),
    )
    x = dataset.features | graph.spread(dataset.features)
    merged = dgl.to_homogeneous(dataset.graph)
    h, papers, hops = (
        torch.cat([x[name] for name in dataset.graph.ntypes]),
        merged.ndata[dgl.NTYPE] == 3,
        [],
    )
    for _ in range(4):
        hops.append(h[papers])
        h = dgl.ops.copy_u_mean(merged, h)
    assert_close(
        views.sign_features(dataset, views.Options("paper", hops=3)).features["paper"],
        torch.cat(hops, 1),
    )


def test_hgt_s_graph_keeps_citations_and_their_reverses_apart():
    raw = archives.MAG
    graph = views.directed(
        raw.to_dataset("mag", "stand-in"),
        views.Options(
            "paper",
        ),
    )
    citing, cited = map(torch.tensor, raw.edges["paper", "cites", "paper"])
    degrees = {name: edges.degrees for (_, name, _), edges in graph.whole.edges.items()}
    assert len(degrees) == 8
    assert torch.equal(degrees["cites"], cited.bincount(minlength=200))
    assert torch.equal(degrees["rev_cites"], citing.bincount(minlength=200))
    assert_close(graph.features["institution"][:, -1], degrees["affiliated_with"].log10())


@pytest.mark.parametrize("view", [views.sign_features, views.directed])
def test_wide_features_are_not_spread_past_the_limit(view, monkeypatch):
    dataset = random_dataset(widths={"paper": -100}, dtype=torch.float32)
    monkeypatch.setattr("rgsn.graph.features.MOST_DENSE_VALUES", 40 * 100)  # the papers' alone
    with pytest.raises(SettingError, match="dense matrix"):
        view(
            dataset,
            views.Options(
                "paper",
            ),
        )
