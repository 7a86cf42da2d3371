import json
from pathlib import Path

import pytest

from scripts import recommender, rewriting
from tests.grenn.test_recommender import POSTS, ratings


@pytest.mark.parametrize("job", rewriting.JOBS)
def test_the_engine_and_pandas_come_to_the_same_numbers(job, monkeypatch):
    monkeypatch.setattr(rewriting, "apart", lambda measure, *arguments: measure(*arguments))
    monkeypatch.setattr(rewriting, "UPDATES", 1)
    rewriting.main([job, "--engagements", "2000", "--shape", "long-tail"])
    rows = json.loads(Path(f"results/grenn/speed/{job}-long-tail.json").read_text())["rows"]
    checks = [row["check"] for row in rows if "check" in row]
    assert checks[1:] == pytest.approx(checks[:-1], rel=1e-6)
    assert len(checks) >= 2


def test_the_default_beats_the_baselines_on_ratings_with_ties():
    Path("toy").mkdir()
    data = ratings(count=1200).assign(split=["train", "train", "valid", "test"] * 300)
    data.to_csv("toy/engagements.csv.gz", index=False)
    POSTS.to_csv("toy/posts.csv", index=False)
    recommender.main(["toy"])
    rows = json.loads(Path("results/grenn/toy.json").read_text())["rows"]
    assert "default" in min(rows, key=lambda row: row.get("test", 9))["model"]
    assert sum("diverges" in row for row in rows) == 1
