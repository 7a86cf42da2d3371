import json
from pathlib import Path

from scripts import recommender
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
