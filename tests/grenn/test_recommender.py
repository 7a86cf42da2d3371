import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from rgsn.errors import DataError, DivergenceError, SettingError
from rgsn.grenn import Columns, Recommender, Shrinkage
from tests.links.graphs import tables

MOVIELENS = Path(os.environ.get("RGSN_DATA", "")) / "movielens-directors"
SHRINKAGE = Shrinkage(reader=2, author=3, post=1.5, tie=0.7)
POSTS = pd.DataFrame(
    {"post": [f"p{i}" for i in range(24)], "author": [f"a{i % 6}" for i in range(24)]}
)
USERS = [f"u{i}" for i in range(30)]
PAIRS = pd.DataFrame({"user": [*USERS, "nobody"]}).merge(POSTS, how="cross")


def ratings(seed=0, count=400, noise=0.5):
    """Of all posts but the last, with effects of the user, the post and the user's tie."""
    random = np.random.default_rng(seed)
    user, post = random.integers(30, size=count), random.integers(23, size=count)
    effects = random.normal(size=30)[user] + random.normal(size=24)[post]
    effects += random.normal(size=(30, 6))[user, post % 6] + noise * random.normal(size=count)
    return pd.DataFrame(
        {"user": np.array(USERS)[user], "post": POSTS.post[post].array, "strength": 3 + effects}
    )


def scores(recommender):
    return recommender.predict(PAIRS).score.to_numpy()


def test_the_offsets_are_the_ridge_solution():
    data = ratings()
    fitted = Recommender.fit(data, POSTS, shrinkage=SHRINKAGE)
    prior, both = fitted.prior, pd.concat([data.merge(POSTS), PAIRS], ignore_index=True)
    base = prior.scale.denormalize(both.user.map(prior.bases).fillna(prior.mean).to_numpy())
    parts = [pd.get_dummies(ids) for ids in (both.author, both.post, both.user + both.author)]
    shrink = np.repeat([3, 1.5, 0.7], [part.shape[1] for part in parts])
    known, asked = np.split(np.hstack(parts).astype(float), [len(data)])
    left = data.strength - base[: len(data)]
    offsets = np.linalg.solve(known.T @ known + np.diag(shrink), known.T @ left)
    expected = (base[len(data) :] + asked @ offsets).clip(data.strength.min(), data.strength.max())
    assert_allclose(scores(fitted), expected, atol=1e-5)


def test_the_literal_rules_come_to_the_reader_s_mean_for_the_author():
    data = ratings().merge(POSTS)
    data["strength"] = data.groupby(["user", "author"]).strength.transform("first").round()
    means = data.groupby(["user", "author"]).strength.mean().rename("mean").reset_index()
    usual = PAIRS.user.map(data.groupby("user").strength.mean()).fillna(data.strength.mean())
    expected = PAIRS.merge(means, how="left")["mean"].fillna(usual)
    assert_allclose(scores(Recommender.fit(data, POSTS, rules="literal")), expected, atol=0.02)


@pytest.mark.parametrize("rules", ["offsets", "literal"])
def test_retraining_after_updates_equals_a_fit_from_scratch_with_the_same_prior(rules):
    data = ratings().sort_values("post")
    data.loc[len(data)] = "a1", "p1", 4.0  # an author's own post
    late = data.post.isin(["p22", "p17"]) | (data.user == "u3") | (np.arange(len(data)) % 50 == 0)
    updated = Recommender.fit(data[~late], POSTS[~POSTS.post.isin(["p22", "p17"])], rules=rules)
    prior = updated.prior
    assert updated.add(posts=POSTS, users=pd.DataFrame({"user": ["u3"]})) == (1, 2, 0, [], 0)
    for part in data[late][:1], data[late][1:]:
        updated.save("model.pt")
        updated = Recommender.load("model.pt")
        assert set(updated.add(part).retrained) == set(part.merge(POSTS).author)
    scratch = Recommender.fit(data.sample(frac=1, random_state=0), POSTS, rules=rules, prior=prior)
    assert_allclose(scores(updated), scores(scratch), atol=1e-12, rtol=0)

    updated.add(extreme := pd.DataFrame({"user": ["u0"], "post": ["p0"], "strength": [9]}))
    updated.refit()
    anew = Recommender.fit(
        pd.concat([data, extreme]), POSTS, rules=rules, shrinkage=prior.shrinkage
    )
    assert_allclose(scores(updated), scores(anew), atol=1e-10, rtol=0)


def test_an_update_writes_nothing_of_other_authors():
    fitted = Recommender.fit(ratings(), POSTS)
    with fitted.model.graph.trace() as trace:
        fitted.add(pd.DataFrame({"user": ["u0"], "post": ["p2"], "strength": [5]}))
    posts = {
        post
        for change in trace
        for post in change.assigned.get(("Post", "offset"), np.arange(0)).tolist()
    }
    assert posts == {2, 8, 14, 20}


@pytest.mark.parametrize("rules", ["offsets", "literal"])
def test_any_rating_scale_gives_the_same_model(rules):
    data = ratings(count=100)
    wide = data.assign(strength=data.strength * 1e4 - 5e4)
    one, other = (scores(Recommender.fit(each, POSTS, rules=rules)) for each in (data, wide))
    assert_allclose(other, one * 1e4 - 5e4, atol=1e-6)


@pytest.mark.parametrize("rules", ["offsets", "literal"])
def test_top_posts_are_the_best_that_are_neither_seen_nor_the_user_s_own(rules):
    data = ratings(count=100).replace("u1", "a0")
    fitted = Recommender.fit(data, POSTS, rules=rules)
    open_to = POSTS[~POSTS.post.isin(data.post[data.user == "a0"]) & (POSTS.author != "a0")]
    expected = open_to.assign(score=fitted.predict(open_to.assign(user="a0")).score.array)
    expected = expected.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)
    pd.testing.assert_frame_equal(fitted.top("a0", 100, by="strength"), expected)
    assert set(fitted.top("a0", 100).post) == set(expected.post)
    assert len(fitted.top("a0", 3)) == 3


@pytest.mark.parametrize("rules", ["offsets", "literal"])
def test_top_leaves_out_posts_that_were_rated_in_any_split(rules):
    splits = ["train", "valid", "test", None]
    mine = pd.DataFrame({"user": "me", "post": POSTS.post[:8], "strength": 3, "split": splits * 2})
    data = pd.concat([ratings(count=50).assign(split="train"), mine[:4]])
    fitted = Recommender.fit(data, POSTS, rules=rules)
    assert set(fitted.top("me", 99).post) == set(POSTS.post[4:])
    fitted.add(mine[4:])
    fitted.refit()
    fitted.save("model.pt")
    assert set(Recommender.load("model.pt").top("me", 99).post) == set(POSTS.post[8:])


@pytest.mark.parametrize(("rules", "version"), [("offsets", 1), ("literal", 1), ("offsets", 2)])
def test_a_file_of_an_older_format_opens_and_takes_updates(rules, version):
    fitted = Recommender.fit(ratings(count=50), POSTS, rules=rules)
    fitted.save("model.pt")
    stored = torch.load("model.pt")
    graph = stored["graph"]
    if version == 1:
        graph |= {"edges": graph["edges"][:-1], "columns": graph["columns"][:-3]}
    names = {"users": fitted.users.names, "posts": fitted.posts.names}
    torch.save(stored | names | {"format": version}, "model.pt")
    opened = Recommender.load("model.pt")
    assert opened.model.graph == fitted.model.graph
    opened.add(pd.DataFrame({"user": ["me"], "post": "p0", "strength": 3, "split": "test"}))
    opened.save("model.pt")
    assert set(Recommender.load("model.pt").top("me", 99).post) == set(POSTS.post[1:])


def test_ids_that_lost_their_zeros_are_refused_but_ids_that_differ_stay_apart():
    data = ratings().replace({f"u{i}": f"{i:03}" for i in range(30)})
    fitted = Recommender.fit(data, POSTS)
    for call in fitted.add, fitted.predict, fitted.score:
        with pytest.raises(DataError, match="30 new ids differ from known ones only in form"):
            call(data.astype({"user": int}))
    assert fitted.add(data[:2].assign(user=["7", "NA"])).users == 2
    assert fitted.notes == ["The frame of engagements, column user: new ids: 2."]


@pytest.mark.parametrize("rules", ["offsets", "literal"])
def test_empty_tables_and_a_user_who_has_seen_everything(rules):
    data = pd.DataFrame({"user": 7, "post": [1, 2], "author": "a", "strength": [1, 2]})
    fitted = Recommender.fit(data, rules=rules)
    assert fitted.add(data[:0], data[:0], data[:0]) == (0, 0, 0, [], 0)
    assert fitted.top(7).shape == fitted.predict(data[:0]).shape == (0, 3)


def test_shrinkage_follows_the_noise_and_never_sees_test_rows():
    split = np.resize(["train"] * 3 + ["Validation", "test"], 1500)
    clear, noisy = (ratings(count=1500, noise=noise).assign(split=split) for noise in (0.2, 5))
    fitted = Recommender.fit(clear, POSTS)
    assert fitted.prior.shrinkage.tie < 1 < Recommender.fit(noisy, POSTS).prior.shrinkage.tie
    assert Recommender.fit(clear.drop(columns="split"), POSTS).prior.shrinkage.tie < 1
    spoilt = clear.assign(strength=clear.strength.mask(clear.split == "test", 99))
    assert (scores(Recommender.fit(spoilt, POSTS)) == scores(fitted)).all()
    test = clear[clear.split == "test"]
    errors = fitted.predict(test).score.to_numpy() - test.strength
    assert_allclose(
        fitted.score(clear).loc["test"], [300, (errors**2).mean() ** 0.5, errors.abs().mean()]
    )
    assert fitted.add(test).left_out == 300


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"post": "p99"}, DataError, "row 2, column post: 'p99' is not among the posts"),
        ({"user": " "}, DataError, "row 2, column user: the cell is blank"),
        ({"strength": None}, DataError, "row 2, column strength: the strength is missing"),
        ({"strength": "five"}, DataError, "'five' is not a number"),
        ({"split": "holdout"}, DataError, "'holdout' is not train, valid, test or blank"),
        ({"author": "a5"}, DataError, "row 2, column author: 'a5' is not the author"),
        ({"strength": 1e4}, DivergenceError, "would become"),
    ],
)
def test_a_bad_update_is_refused_and_loses_nothing(row, error, message):
    fitted = Recommender.fit(ratings(count=60), POSTS, rules="literal")
    before = fitted.model.graph.copy(), repr(fitted), fitted.range
    good = {"user": "new", "post": "fresh", "strength": 2} | {
        k: v for k, v in {"split": "train", "author": "a0"}.items() if k in row
    }
    with pytest.raises(error, match=message):
        fitted.add(
            pd.DataFrame([good, good | row]), pd.DataFrame({"post": ["fresh"], "author": "a0"})
        )
    assert (fitted.model.graph, repr(fitted), fitted.range) == before


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Recommender.fit(ratings()[:0], POSTS), "no rows to train on"),
        (lambda: Recommender.fit(ratings(), POSTS, rules="deep"), "offsets, literal"),
        (
            lambda: Recommender.fit(ratings(), POSTS, columns=Columns(split="fold")),
            "no column fold",
        ),
        (lambda: Recommender.fit(ratings(), POSTS).top("nobody"), "There is no user nobody"),
        (lambda: Shrinkage(post=0), "shrinkage.post must be"),
    ],
)
def test_what_cannot_work_is_refused(attempt, message):
    with pytest.raises((DataError, SettingError), match=message):
        attempt()


@pytest.mark.skipif(not MOVIELENS.exists(), reason="needs movielens-directors in $RGSN_DATA")
def test_the_default_meets_its_target_on_movielens():
    engagements = MOVIELENS / "engagements.csv.gz"
    assert (
        Recommender.fit(engagements, MOVIELENS / "posts.csv").score(engagements).rmse["test"]
        <= 0.855
    )


def test_plain_users_and_items_are_ranked_better_than_by_popularity():
    links = tables()[0][["user", "item", "split"]]
    fitted = Recommender.fit(links)
    assert (fitted.has_authors, fitted.has_strengths) == (False, False)
    found = fitted.score_ranking(links).ndcg_20
    assert found["test"] > 1.5 * found["test, by popularity"]
    top = fitted.top("u3", 5)
    assert list(top) == ["post", "score"]
    assert (top.post.str[1:].astype(int) % 3 == 0).mean() > 0.5
    assert_allclose(fitted.predict(top.assign(user="u3")).score, top.score, rtol=1e-4)
    assert fitted.add(pd.DataFrame({"user": "u3", "item": [top.post[0], "new"]})).posts == 1
    assert top.post[0] not in set(fitted.top("u3", 99).post)
    fitted.save("model.pt")
    pd.testing.assert_frame_equal(Recommender.load("model.pt").top("u3"), fitted.top("u3"))
    with pytest.raises(SettingError, match="by=strength"):
        fitted.top("u3", by="strength")


def test_a_model_with_strengths_and_authors_needs_them_in_updates():
    fitted = Recommender.fit(ratings(count=50), POSTS)
    with pytest.raises(DataError, match="no column strength"):
        fitted.add(ratings(count=5).drop(columns="strength"))
    with pytest.raises(DataError, match="no column author"):
        fitted.add(posts=pd.DataFrame({"post": ["fresh"]}))
