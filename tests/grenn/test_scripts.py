import json
from pathlib import Path

import pandas as pd
import pytest

from rgsn.grenn import Recommender, Shrinkage
from scripts import recommender
from scripts.benchmark import rewriting
from scripts.benchmark.peers import by_hand
from tests.grenn.test_recommender import POSTS, ratings


def test_the_default_beats_the_baselines_on_ratings_with_ties():
    Path("toy").mkdir()
    data = ratings(count=1200).assign(split=["train", "train", "valid", "test"] * 300)
    data.to_csv("toy/engagements.csv.gz", index=False)
    POSTS.to_csv("toy/posts.csv", index=False)
    recommender.main(["toy"])
    rows = json.loads(Path("results/grenn/toy.json").read_text())["rows"]
    assert "default" in min(rows, key=lambda row: row.get("test", 9))["model"]
    assert sum("diverges" in row for row in rows) == 1


def test_the_benchmark_s_peer_adds_an_engagement_as_the_rules_do():
    data = rewriting.generate(2000, "long-tail")
    model, peer = Recommender.fit(data, shrinkage=Shrinkage()), by_hand.Updates(data, Shrinkage())
    row = pd.DataFrame({"user": [data.user[0]], "post": [data.post[1]], "strength": [0.8]})
    model.add(row)
    assert peer.add(row) == pytest.approx(model.predict(row).score[0], abs=1e-5)
