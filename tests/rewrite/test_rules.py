import tracemalloc

import pytest
import torch
from torch.testing import assert_close

from rgsn.errors import DivergenceError
from rgsn.rewrite import (
    BudgetError,
    ConflictError,
    Graph,
    NoMatch,
    Pattern,
    Rule,
    RuleError,
    TypeGraph,
    vector,
)
from rgsn.rewrite.engine import search

TYPES = TypeGraph(
    {
        "User": {"active": bool, "age": int, "score": float, "h": vector(2)},
        "Post": {"weight": float},
        "odd type": {"odd name": float},
    },
    [("Post", "by", "User"), ("User", "likes", "Post"), ("User", "a.b", "odd type")],
)


@pytest.fixture
def graph():
    graph = Graph(TYPES)
    graph.add("User", active=True, age=[20, 30, 40], score=0, h=[[1, 0], [0, 2], [3, 4]])
    graph.add("Post", weight=[1, 2, 4, torch.nan])
    graph.link("by", [0, 1, 2, 3], [0, 0, 1, 1])
    graph.link("likes", [1, 2, 2], [0, 0, 1])
    return graph


def rule(*lines, header="", **names):
    return Rule(TYPES, "\n    ".join([f"rule test{header}", *lines]), **names)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(p.weight)", [3, 4, 0]),
        ("mean(p.weight)", [1.5, 4, 0]),
        ("count(p)", [2, 2, 0]),  # a post without a weight is left out only if weights are read
        ("max(-p.weight) + min(p.weight)", [0, 0, 0]),
        ("sum(softmax(log(p.weight)) * p.weight)", [5 / 3, 4, 0]),
        ("sum((p.weight - mean(p.weight)) ** 2)", [0.5, 0, 0]),
        ("sum(1 if has(p.weight) else 10)", [2, 11, 0]),
        ("u.age / 3 - mean(u.age) / 3", [-10 / 3, 0, 10 / 3]),
        ("u.age // 7 + u.age % 7 + min(u.age, 25)", [28, 31, 35]),
        ("1 if 20 < u.age <= 30 or not u.active else 0", [0, 1, 0]),
        ("dot(unit(u.h), u.h * count(p)) + norm(u.h)", [3, 6, 5]),
    ],
)
def test_expressions(graph, expression, expected):
    rule("forall u:User", "    forall p -by-> u", f"    set u.score = {expression}")(graph)
    assert graph.get("User", "score").tolist() == pytest.approx(expected, abs=1e-14)


def test_lines_may_go_on_and_end_in_a_colon_or_a_comment(graph):
    lines = "forall p -by-> u,  # (", "  fan -likes-> p:", "    set fan.score = (1 +", "2)"
    rule(*lines, header=":")(graph)
    assert graph.get("User", "score").tolist() == [0, 3, 3]


def test_every_value_is_read_from_the_graph_as_it_was(graph):
    rule("forall u:User", "    set u.score = u.age", "    set u.age = sum(u.age) - u.age")(graph)
    assert graph.get("User", "score").tolist() == [20, 30, 40]
    assert graph.get("User", "age").tolist() == [70, 60, 50]


def test_parameters_go_in_and_out_singly_or_as_columns(graph):
    write = Rule(
        TYPES,
        """
        rule write(author: User, weight: float, out post, out total)
            forall old -by-> author
            let total = sum(old.weight) + weight  # a comment
            create post(weight=weight * scale) -by-> author
        """,
        scale=2,
    )
    assert write(graph, 1, weight=0.5) == (4, 4.5)
    posts, totals = write(graph, [2, 0, 2], [1, 2, 3])
    assert (posts.tolist(), totals.tolist()) == ([5, 6, 7], [1, 5, 3])
    assert graph.get("Post", "weight", posts).tolist() == [2, 4, 6]
    assert graph.edges("by")[1].tolist()[4:] == [1, 2, 0, 2]
    assert write(graph, [], 1)[0].tolist() == []


def test_a_row_of_arguments_without_a_match_stops_them_all(graph):
    before = graph.copy()
    with pytest.raises(NoMatch, match="row 1"):
        rule("match p -by-> u", "set u.age = 0", header="(u: User)")(graph, [0, 2])
    assert graph == before


def test_a_new_node_can_be_linked_from_an_inner_level(graph):
    gather = rule(
        "forall u:User",
        '    create u -"a.b"-> o',
        "    forall u -likes-> p",
        '        create :User(age=1) -"a.b"-> o',
    )
    gather(graph)
    assert [end.tolist() for end in graph.edges("a.b")] == [[0, 1, 2, 3, 4, 5], [0, 1, 2, 1, 2, 2]]


def test_ensure_makes_each_thing_once_and_names_it(graph):
    tag = rule("forall u:User", "    ensure p:Post(weight=u.age // 20)", "    ensure u -likes-> p")
    graph.set("User", "age", [60, 70, 40])
    for _ in range(2):
        tag(graph)
        assert graph.get("Post", "weight", [1, 4]).tolist() == [2, 3]
        assert [end.tolist() for end in graph.edges("likes")] == [[1, 2, 2, 0, 1], [0, 0, 1, 4, 4]]


def test_deleting_a_node_takes_its_edges_and_keeps_the_other_ids(graph):
    with graph.trace() as trace:
        rule("match u:User(age=30), p -by-> u", "delete u", "delete p.weight")(graph)
    assert graph.nodes("User").tolist() == [0, 2]
    assert graph.has("Post", "weight").tolist() == [True, True, False, False]
    (change,) = trace
    assert change.deleted["User"].tolist() == [1]
    assert change.unlinked["Post", "by", "User"].tolist() == [[2, 3], [1, 1]]
    assert change.assigned["Post", "weight"].tolist() == [2]
    assert graph.add("User", 1).tolist() == [3]


def test_a_seeded_rule_draws_among_its_matches(graph):
    pick = rule("match u:User where u.age > 20", header="(out u)")
    draws = [[draw(graph) for _ in range(20)] for draw in (pick.randomly(1), pick.randomly(1))]
    assert draws[0] == draws[1]
    assert set(draws[0]) == {1, 2}
    assert pick(graph) == 1


def test_gradients_pass_through_a_rule_at_every_application(graph):
    gain = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    scale = rule(
        "forall u:User where u.age * gain > 50",
        "    set u.h = f(u.h) * gain",
        gain=gain,
        f=torch.neg_,
    )
    scale(graph)
    scale(graph)
    assert_close(torch.autograd.grad(graph.get("User", "h").sum(), gain)[0].item(), 2 * 2.0 * 9)
    gain.data.fill_(3)
    scale(graph)
    assert graph.get("User", "h", 0).tolist() == [[-3, 0]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["match u:Person"], "line 2: There is no node type Person. Choose from: User, Post"),
        (["match u:User -by-> p"], "No edge type fits u:User -by-> p"),
        (["match u"], "Say what u is"),
        (["match u:User -> p"], "Expected an arrow"),
        (["match u:User", "match u:Post"], "line 3: u is a User, not a Post"),
        (["match u:User where u.height > 1"], "User has no attribute height"),
        (["match u:User where u.age"], "A guard must be bool, but `u.age` is int"),
        (["match u:User where u.h > 0"], r"is bool\[2\]"),
        (["match p -by-> u where p != u"], "Cannot compare a Post node with a User node"),
        (["match u:User", "set u.age = u.age / 2"], "User.age is int, but is given float"),
        (["match u:User", "set u.active = 1"], "is bool, but is given int"),
        (["match u:User", "set u.score = u.h"], r"is float, but is given float\[2\]"),
        (["match u:User", "set u.age = u"], "is given a User node"),
        (["match u:User", "set u.age = u.active + 1"], "takes int or float, not bool"),
        (["match u:User", "set u.score = dot(u.score, u.h)"], "cannot take float and float"),
        (["match u:User", "set u.score = sine(1)"], "There is no function sine"),
        (["match u:User", "set u.score = sum(u.age)"], "needs a value from a nested level"),
        (["match u:User", "forall p -by-> u", "set u.score = p.weight"], "Aggregate it"),
        (["forall u:User", "forall p:Post", "let x = sum(u.age * p.weight)"], "side by side"),
        (["forall u:User", "forall p -by-> u"], "u belongs to another level"),
        (["forall u:User where u.age > mean(u.age)"], "only over the levels nested"),
        (["unless u:User", "    delete u"], "Nothing can be changed inside"),
        (["match u:User, p:Post", "delete p -by-> u"], "Only what the rule has matched"),
        (["create u:User(age=1)", "set u.age = 2"], "u is made by this rule"),
        (["match u:User", "create u(age=1) -likes-> p"], "u is not new"),
        (["match u:User", "set u.age = 1 if u.active else true"], "takes bool, not int"),
        (["match class:User"], "reserved word"),
        (["match u:User", "let u = 1"], "The name u is taken"),
        (["match u:User", "u.age = 1"], "cannot start with u.age"),
        (["match u:User", "    set u.age = 1"], "have lines indented under them"),
        (["match u:User(age=1"], "never closed"),
        (["match u:User", "set u.age = " + "9" * 30], "not a number"),
        (["match u:User", "set u.age = " + "1 + " * 2000 + "1"], "nested too deeply"),
        (["match u:User where __import__('os').getcwd()"], "not something that a rule can"),
    ],
)
def test_an_ill_formed_rule_is_refused_as_it_is_written(lines, message):
    with pytest.raises(RuleError, match=f"Rule test.*{message}"):
        rule(*lines)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("set u.score = p.weight", ConflictError, "score of User 0 is set to both 1.0 and 2.0"),
        ("set p.weight = 7", ConflictError, "line 5 and .*line 6: the weight of Post 0"),
        ("delete p.weight", ConflictError, "both set and deleted"),
        ("delete p", ConflictError, "Post 0 is changed or linked, but also deleted"),
        ("set u.score = 1 / (u.age - 30)", DivergenceError, "line 6: User.score would become inf"),
        ("set u.score = same(u.h)", RuleError, r"User.score is float, but is given float\[2\]"),
        ("set u.score = total(u.age)", RuleError, "one row for each row"),
        ("forall a:Post, b:Post", BudgetError, "line 6: .* 16 rows, and the budget is 10"),
    ],
)
def test_a_failing_rule_leaves_the_graph_as_it_was(graph, line, error, message):
    lines = "set u.age = 1", "create :Post -by-> u", "set p.weight = 0", line
    bad = rule("forall p -by-> u", *(f"    {x}" for x in lines), same=torch.clone, total=torch.sum)
    graph.store.row_budget, before = 10, graph.copy()
    with pytest.raises(error, match=message):
        bad(graph)
    assert graph == before
    assert graph.add("Post", 1).tolist() == [4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((7, 1), "There is no User node 7"),
        ((-1, 1), "There is no User node -1"),
        ((0.5, 1), "is int, but is given float"),
        ((0, "x"), "x is float, but is given 'x'"),
        ((0, float("nan")), "not a finite number"),
        (([0, 1], [1, 2, 3]), "found 2 and 3"),
        ((0,), r"It takes \(u, x\)"),
    ],
)
def test_bad_arguments_are_refused(graph, arguments, message):
    with pytest.raises(RuleError, match=f"Rule test: .*{message}"):
        rule("set u.score = x", header="(u: User, x: float)")(graph, *arguments)


def test_a_graph_of_other_types_is_refused():
    with pytest.raises(RuleError, match="other types"):
        rule("match u:User")(Graph(TypeGraph({"User": {}})))


def test_a_pattern_lists_its_nodes_and_values(graph):
    liked = Pattern(TYPES, "match p -by-> u\nforall> fan -likes-> p\nlet age = mean(fan.age)")
    columns = {name: column.tolist() for name, column in liked.matches(graph).items()}
    assert columns == {"p": [0, 1], "u": [0, 0], "age": [35, 40]}
    assert liked.matches(graph, p=[1, 1, 2], u=0)["age"].tolist() == [40]


def test_matches_are_kept_until_something_that_they_read_changes(graph, monkeypatch):
    read, searches = search.Search.read, []
    monkeypatch.setattr(search.Search, "read", lambda *given: searches.append(read(*given)))
    grow = rule("forall p -by-> u where u.active", "    set p.weight += u.age")
    grow(graph)
    searches.clear()
    graph.set("User", "age", 1)
    grow(graph)
    assert not searches
    graph.set("User", "active", False, 0)
    grow(graph)
    assert graph.get("Post", "weight", [0, 2]).tolist() == [22, 36]


def test_work_follows_the_bound_nodes_and_nested_levels_are_shared():
    size = 200_000
    graph = Graph(TYPES, row_budget=size)
    graph.add("User", 3, score=0)
    posts = graph.add("Post", size, weight=1)
    graph.link("by", posts, (posts > 1).long())
    # Each of a hub's posts sums over all the others, which would be 4e10 rows.
    rule("forall p -by-> u", "    forall q -by-> u", "    set p.weight = sum(q.weight)")(graph)
    assert graph.get("Post", "weight", [0, 2]).tolist() == [2, size - 2]
    local = rule(
        "forall p -by-> u", "    set p.weight += 1", "create :Post -by-> u", header="(u: User)"
    )
    local(graph, 2)
    tracemalloc.start()
    local(graph, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size // 2
    assert graph.get("Post", "weight", [0, 2]).tolist() == [3, size - 2]


PAIRS = "forall u:User", "    forall> p -by-> u <-by- q"


def authors_of(weights, authors, row_budget):
    """User 0 has no posts."""
    graph = Graph(TYPES, row_budget)
    graph.add("User", 3, score=0)
    graph.link("by", graph.add("Post", weight=weights), authors)
    return graph


def test_sums_over_a_hub_s_pairs_do_not_list_them():
    weights, authors = torch.rand(100_000, dtype=torch.float64), torch.arange(100_000).sign() + 1
    graph = authors_of(weights.requires_grad_(), authors, row_budget=len(weights))
    rule(*PAIRS, "    set u.score = sum(p.weight ** 2) + mean(q.weight) + count(q)")(graph)
    own = [weights[authors == user] for user in (1, 2)]
    expected = torch.stack([len(w) * w.square().sum() + w.mean() + len(w) ** 2 for w in own])
    assert_close(scores := graph.get("User", "score", [1, 2]), expected)
    assert_close(*(torch.autograd.grad(x.sum(), weights) for x in (scores, expected)))


def test_pairs_are_listed_within_the_budget_once_a_value_needs_both_sides():
    weights, product = torch.rand(100).double(), "    set u.score = sum(p.weight * q.weight)"
    rule(*PAIRS, product)(graph := authors_of(weights, 1, row_budget=10_000))
    assert_close(graph.get("User", "score", 1), weights.sum()[None] ** 2)
    with pytest.raises(BudgetError, match="a join of 10,000 rows"):
        rule(*PAIRS, product)(authors_of(weights, 1, row_budget=9_999))


def test_a_level_that_must_match_spares_the_product_of_its_parent_s_parts():
    graph = Graph(TYPES, row_budget=1000)
    ids = graph.add("User", 1000)
    graph.link("likes", ids, graph.add("Post", 1000).flip(0))
    found = Pattern(TYPES, "match u:User, p:Post\nforall> u -likes-> p").matches(graph)
    assert_close(found["p"], ids.flip(0))
