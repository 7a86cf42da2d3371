import shutil
from pathlib import Path

import pandas as pd
import pytest

from rgsn.cli.main import main
from rgsn.grenn import Recommender

EXAMPLE = Path(__file__).parents[2] / "examples/ratings"


def recommend(line):
    return main(["recommend", *line.split()])


@pytest.fixture(autouse=True)
def fitted(isolated):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    assert recommend("fit engagements=engagements.csv posts=posts.csv") == 0


def test_the_command_line_gives_what_python_gives(capsys):
    expected = Recommender.fit("engagements.csv", "posts.csv")
    expected.add("new.csv")
    assert recommend("add engagements=new.csv") == 0
    assert "users: 1; posts: 1; engagements: 2. Authors retrained: 1" in capsys.readouterr().out
    assert recommend("top user=u6 count=3 out=top.parquet") == 0
    pd.testing.assert_frame_equal(pd.read_parquet("top.parquet"), expected.top("u6", 3))
    expected.refit()
    assert recommend("refit") == recommend("predict pairs=new.csv out=scores.csv") == 0
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), expected.predict("new.csv"))
    assert recommend("score engagements=new.csv") == 0
    assert f"{expected.score('new.csv').rmse['all']:.4f}" in capsys.readouterr().out


def test_columns_are_named_once_and_ids_stay_text():
    Path("mine.csv").write_text("Who;Film;Stars;Director\n007;01;4,5;x\n7;1;1,0;x\n", "utf-8-sig")
    names = "columns.user=who columns.post=film columns.strength=stars columns.author=director"
    assert recommend(f"fit engagements=mine.csv model=my/model.pt {names}") == 0
    assert recommend("add model=my/model.pt engagements=mine.csv") == 0
    assert Recommender.load("my/model.pt").top("007").post.tolist() == ["1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Say what to do first"),
        ("fit engagements=new.csv", "recommender.pt exists"),
        ("fit engagements=new.csv model=new.csv overwrite=true", "one of the inputs"),
        ("fit engagements=new.csv model=x.pt columns.rating=r", "no option columns.rating"),
        ("fit engagements=new.csv model=x.pt shrinkage.tie=-1", "shrinkage.tie must be"),
        ("add engagements=posts.csv", "no column user"),
        ("add", "Give engagements"),
        ("top", "Give user"),
        ("top user=u1 model=none.pt", "There is no model none.pt"),
        ("top user=u1 model=posts.csv", "not a recommender"),
        ("predict pairs=new.csv out=new.csv", "one of the inputs"),
    ],
)
def test_mistakes_get_a_message_and_change_no_file(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().glob("[!.]*.*")}
    assert recommend(line) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert {path: path.read_bytes() for path in Path().glob("[!.]*.*")} == before
