import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rgsn.cli.main import main
from rgsn.environment import Paths
from rgsn.grenn import Recommender, ranking
from rgsn.links.collaborative import Factor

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


def test_a_printed_list_is_the_frame_and_needs_no_slow_import():
    slow = "{'pandas', 'numba', 'dgl', 'hydra', 'matplotlib'} & set(sys.modules)"
    code = f"import sys; from rgsn.cli.main import main; main(); assert not {slow}, {slow}"
    command = [sys.executable, "-c", code, "recommend", "top", "user=u1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    frame = Recommender.load("recommender.pt").top("u1")
    assert printed == frame.to_string(index=False, float_format="{:.4f}".format) + "\n"


def test_lists_reuse_a_cached_factor_only_while_the_links_are_the_same(monkeypatch, capsys):
    monkeypatch.setattr(ranking, "FEWEST_CACHED", 0)
    of, found = Factor.of, []
    monkeypatch.setattr(Factor, "of", lambda *given: found.append(1) or of(*given))

    def top():
        capsys.readouterr()
        assert recommend("top user=u1") == 0
        return capsys.readouterr().out, len(found)

    first = top()
    assert top() == first == (first[0], 1)
    assert recommend("add engagements=new.csv") == 0
    newer, count = top()
    assert (newer != first[0], count) == (True, 2)
    (cache,) = Path(Paths().cache).glob("recommender-*.pt")
    cache.write_bytes(cache.read_bytes()[:-99])
    assert top() == top() == (newer, 3)


def test_columns_are_named_once_and_ids_stay_text():
    Path("mine.csv").write_text("Who;Film;Stars;Director\n007;01;4,5;x\n7;1;1,0;x\n", "utf-8-sig")
    names = "columns.user=who columns.post=film columns.strength=stars columns.author=director"
    assert recommend(f"fit engagements=mine.csv model=my/model.pt {names}") == 0
    assert recommend("add model=my/model.pt engagements=mine.csv") == 0
    assert Recommender.load("my/model.pt").top("007").post.tolist() == ["1"]


ROWS = [("1", "10", 5), ("1", "11", 3), ("2", "10", 4), ("2", "12", 1), ("3", "11", 2.5)]
RATINGS = pd.DataFrame(ROWS, columns=["user", "post", "strength"])
FILMS = pd.DataFrame({"post": ["10", "11", "12"], "author": ["Noir", "Comédie", "Noir"]})


def movielens():
    Path("r.dat").write_text("".join(f"{u}::{p}::{s}::978300760\n" for u, p, s in ROWS))
    films = "".join(f"{post}::Up, Up: II (1995)::{genre}\n" for post, genre in FILMS.to_numpy())
    Path("m.dat").write_text(films, "latin-1")
    return (
        "engagements=r.dat files.engagements.header=false posts=m.dat "
        "files.posts.encoding=latin-1 files.posts.names=[post,title,author]"
    )


def parts_with_ids_as_floats():
    Path("parts").mkdir()
    RATINGS[:2].to_csv("parts/a.csv", index=False)
    RATINGS[2:].astype(float).to_csv("parts/b.csv", index=False)
    FILMS.assign(post=FILMS.post + "\xa0").to_csv("films.csv", index=False)
    return "engagements=parts posts=films.csv"


def workbook():
    with pd.ExcelWriter("shop.xlsx") as book:
        RATINGS.astype(float).to_excel(book, sheet_name="ratings", index=False)
        FILMS.to_excel(book, sheet_name="films", index=False)
    sheets = "files.engagements.sheet=ratings files.posts.sheet=films"
    return f"engagements=shop.xlsx posts=shop.xlsx {sheets}"


@pytest.mark.parametrize("write", [movielens, parts_with_ids_as_floats, workbook])
def test_tables_as_tools_save_them_give_the_same_model(write):
    assert recommend(f"fit model=m.pt {write()}") == 0
    model, expected = Recommender.load("m.pt"), Recommender.fit(RATINGS, FILMS)
    assert repr(model) == repr(expected)
    for user in "1", "2.0", 3:
        pd.testing.assert_frame_equal(model.top(user), expected.top(user))


def test_no_row_is_lost_without_a_word(capsys):
    rows = [f"u{i}\tp{i % 3}\ta\t{i % 5}\tfine\n" for i in range(20)]
    Path("bare.tsv").write_text("".join(rows))
    assert recommend("fit model=m.pt engagements=bare.tsv") == 1
    assert "files.engagements.header=false" in capsys.readouterr().err
    rows[4] = rows[4].replace("fine", '"so good')
    Path("r.tsv").write_text("My ratings\nuser\tpost\tauthor\tstrength\tremark\n" + "".join(rows))
    assert recommend("fit model=m.pt engagements=r.tsv") == 1
    assert "row 7" in capsys.readouterr().err
    assert recommend("fit model=m.pt engagements=r.tsv files.engagements.quote=false") == 0
    printed = capsys.readouterr()
    assert "20 engagements" in printed.out
    assert "My ratings" in printed.err


def test_an_output_replaces_only_an_earlier_output_and_formulas_stay_text():
    Path("pairs.csv").write_text(f"user,post\n+1+A1,{pd.read_csv('posts.csv').post[0]}\n")
    for _ in range(2):
        assert recommend("predict pairs=pairs.csv out=scores.csv") == 0
    assert pd.read_csv("scores.csv").user.tolist() == ["'+1+A1"]
    assert recommend("predict pairs=scores.csv out=scores.csv") == 1
    shutil.copy("recommender.pt", "model.csv")
    assert recommend("top user=u1 model=model.csv out=model.csv") == 1
    assert recommend("fit engagements=engagements.csv posts=posts.csv overwrite=true") == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Say what to do first"),
        ("fit engagements=new.csv", "recommender.pt exists"),
        ("fit engagements=new.csv model=new.csv overwrite=true", "new.csv is not a recommender"),
        ("fit engagements=new.csv model=x.pt columns.rating=r", "no option columns.rating"),
        ("fit engagements=new.csv model=x.pt shrinkage.tie=-1", "shrinkage.tie must be"),
        ("add engagements=posts.csv", "no column user"),
        ("add", "Give engagements"),
        ("top", "Give user"),
        ("top user=u1 model=none.pt", "There is no model none.pt"),
        ("top user=u1 model=posts.csv", "not a recommender"),
        ("predict pairs=engagements.csv out=engagements.csv", "engagements.csv was not written"),
        ("top user=u1 out=posts.csv", "posts.csv was not written"),
        ("add users=new.csv files.posts.skip=1", "no table posts"),
    ],
)
def test_mistakes_get_a_message_and_change_no_file(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().glob("[!.]*.*")}
    assert recommend(line) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert {path: path.read_bytes() for path in Path().glob("[!.]*.*")} == before


def test_two_columns_without_a_header_are_enough():
    Path("pairs.txt").write_text("ann\tx\nann\ty\nbo\tx\ncy\tz\n")
    assert recommend("fit engagements=pairs.txt files.engagements.header=false model=m.pt") == 0
    assert Recommender.load("m.pt").top("bo").post.tolist() == ["y", "z"]
