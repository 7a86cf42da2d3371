"""Commands harm nothing that the user has, keep graphs apart, and read paths as they are typed."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from rgsn.cli import options, quoting, trained
from rgsn.cli.config import configure
from rgsn.cli.main import main
from rgsn.cli.sweeps import axes
from rgsn.cli.words import split_make_arguments

QUICK = ["dataset=tables", "train.epochs=1", "model.width=4", "model.input_width=4", "device=cpu"]
AWKWARD = "Bücher (copy), Bob's year=2024 ${x} [1]"


def shop(folder, kinds="ab", count=40):
    """Graphs that differ in nothing but their class names."""
    Path(folder).mkdir(exist_ok=True)
    rows = [f"n{n},{n % 2 + n / 99},{kinds[n % 2]},n{(n * 7 + 2) % count}" for n in range(count)]
    Path(folder, "items.csv").write_text("\n".join(["id,x,kind,like", *rows]))
    Path(folder, "graph.yaml").write_text(
        "nodes: {item: {file: items.csv, id: id, numeric: [x]}}\n"
        "edges: [{file: items.csv, relation: likes, source: {node: item, column: id},"
        " target: {node: item, column: like}}]\n"
        "predict: {node: item, label: kind}\n"
    )
    return f"dataset.path={folder}"


def ok(*arguments):
    assert main(list(arguments)) == 0


def predicted(*arguments):
    ok("predict", "run=runs/tables", "top=2", *arguments)
    return "".join(sorted(set(pd.read_csv("predictions.csv").label)))


def files():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*.*") if path.is_file()}


def test_no_command_replaces_an_input_a_model_or_a_stranger(capsys):
    tables = shop("A")
    ok("train", *QUICK, tables)
    (model,) = Path("runs").rglob("checkpoint.pt")
    Path("link.csv").symlink_to("A/items.csv")
    Path("model.csv").symlink_to(model)
    Path("photo.png").write_text("mine")
    ok("predict", "run=runs", "out=edited.csv")
    Path("edited.csv").write_text(Path("edited.csv").read_text() + "a note\n")
    before = files()
    for command in (["predict"], ["embed"], ["update", tables]):
        for out in ("A/items.csv", "link.csv", "model.csv", "edited.csv"):
            assert main([*command, "run=runs", f"out={out}"]) == 1
            assert f"{out} " in capsys.readouterr().err
    assert main(["explain", "run=runs", "node=n1", "out=photo.png"]) == 1
    for state in ("A/items.csv", model, "changed.csv"):
        assert main(["update", "run=runs", tables, f"state={state}"]) == 1
    assert files() == before
    for command in (["predict"], ["explain", "node=n1"], ["update", tables]) * 2:
        ok(*command, "run=runs")


def test_an_output_that_has_become_a_table_is_kept(capsys):
    tables = shop("A")
    ok("train", *QUICK, tables)
    ok("predict", "run=runs", "out=A/guessed.csv")
    ends = "source: {node: item, column: id}, target: {node: item, column: id}"
    description = Path("A/graph.yaml")
    edges = f"edges: [{{file: guessed.csv, relation: same, {ends}}}, "
    description.write_text(description.read_text().replace("edges: [", edges))
    ok("train", *QUICK, tables)
    assert main(["predict", "run=runs", "out=A/guessed.csv"]) == 1
    assert "read as an input" in capsys.readouterr().err


def test_each_graph_is_predicted_by_its_own_model(capsys):
    a, b = shop("A"), shop("B", "cd")
    ok("train", *QUICK, a)
    assert predicted(shop("newer", count=42)) == "ab"  # there is only one graph to mean
    ok("train", *QUICK, b)
    assert (predicted(), predicted(a), predicted(f"{b}/graph.yaml")) == ("cd", "ab", "cd")
    ok("train", *QUICK, a)
    assert (predicted(), predicted(b)) == ("ab", "cd")
    shutil.copytree("B", "moved")
    assert predicted("dataset.path=moved") == "cd"
    assert predicted(shop("B", "cd", count=44)) == "cd"  # edited in place
    capsys.readouterr()
    assert main(["predict", "run=runs/tables", "dataset.path=newer"]) == 1
    assert capsys.readouterr().err.count("\n  run=runs/tables/rgsn-") == 2
    assert not any(str(Path.cwd()) in p.read_text() for p in Path("runs").rglob("record.json"))


def test_a_graph_that_kept_no_weights_is_not_given_another_s():
    ok("train", *QUICK, shop("A"), "checkpoint=false")
    ok("train", *QUICK, shop("B", "cd"))
    assert main(["predict", "run=runs/tables", "dataset.path=A"]) == 1
    assert predicted("dataset.path='B'") == "cd"


def test_newer_tables_say_how_many_ids_are_new(capsys):
    ok("train", *QUICK, shop("A"))
    for command in (["predict"], ["embed"], ["explain", "node=n1"], ["update"]):
        ok(*command, "run=runs", shop("newer", count=42))
        assert "2 of 42 item nodes are new" in capsys.readouterr().err


def test_each_graph_has_its_own_results_however_it_is_edited_or_moved():
    def counts():
        paths = sorted(Path("results/table1").glob("*/statistics.json"))
        return [json.loads(path.read_text())["nodes"]["item"] for path in paths]

    for folder, count in (("A", 40), ("B", 42), ("A", 44), ("B", 46)):
        ok("table", "table1", "dataset=tables", shop(folder, count=count))
    assert counts() == [44, 46]
    Path("B").rename("C")
    ok("table", "table1", "dataset=tables", "dataset.path=C")
    assert counts() == [44, 46]
    Path("results/table1/tables/table1.md").write_text("my notes")
    assert main(["table", "table1", "dataset=tables", "dataset.path=A"]) == 1
    assert Path("results/table1/tables/table1.md").read_text() == "my notes"


@given(st.text("aü1 .,=()[]{}$'\"\\:*?#+-", min_size=1, max_size=8))
@example("${a}")
@example("a\\${b")
@example("1e3")
@example("007")
@example("true")
@example("a,b")
@example("range(3)")
def test_any_path_is_read_as_typed(text):
    if text[0] in "'\"" or text == "???":  # quotes are Hydra's; ??? is its missing value
        text = f"x{text}"
    typed = [f"dataset.path=a{text}", f"paths.runs={text}"]
    parsed = OverridesParser.create().parse_overrides(quoting.protect_paths(typed))
    assert list(OmegaConf.create([override.value() for override in parsed])) == [f"a{text}", text]
    assert options.parse(trained.RunOptions, [f"run={text}", typed[0]]).dataset.path == f"a{text}"


def test_quotes_and_lists_of_paths_keep_their_meaning():
    for name in ("a", "b (1)", "a,c"):
        Path(name).mkdir()

    def paths(value):
        sweep = axes.read(["dataset=tables", f"dataset.path={value}"])
        return [sweep.configure(cell).dataset.path for cell in sweep.grid(list(sweep.swept))]

    assert paths("a,b (1)") == paths("a,'b (1)'") == paths(r"choice(a,b\ \(1\))") == ["a", "b (1)"]
    assert (paths("a,c"), paths("'x y'"), paths('"x,y"')) == (["a,c"], ["x y"], ["x,y"])
    assert configure(["paths.runs='r/${dataset.name}'"]).paths.runs == "r/mini-mag"
    within = axes.read(["model.within=mean,sim_attn"]).choices("model.within")
    assert within == ["mean", "sim_attn"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dataset.path=Bob's shop (copy) seeds=2", ["dataset.path=Bob's shop (copy)", "seeds=2"]),
        ("'dataset.path=a b' paths.runs='c d' -m", ["dataset.path=a b", "paths.runs=c d", "-m"]),
        (
            "paths.runs=year=2024 hydra/launcher=joblib",
            ["paths.runs=year=2024", "hydra/launcher=joblib"],
        ),
        ("--config-dir here +sweep=a", ["--config-dir", "here", "+sweep=a"]),
    ],
)
def test_make_s_arguments_are_split_before_each_option(line, words):
    assert split_make_arguments(line) == words


def test_every_command_reads_an_awkward_path(capsys):
    places = [shop(AWKWARD), f"paths.runs={AWKWARD} runs", f"paths.results={AWKWARD} results"]
    Path(AWKWARD, "own.py").write_text("from rgsn.nn.within import Mean\nclass Own(Mean): pass\n")
    plugin = f"model.within={AWKWARD}/own.py:Own"
    ok("tune", *QUICK, *places, plugin, "optimizer.lr=0.01,0.02")
    printed = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert {*places, plugin} < set(printed)
    ok(*printed[1:])
    for command in (["train", "-m"], ["compare", "-m"]):
        ok(*command, *QUICK, *places, plugin, "seed=0,1")
    ok("table", "table2", "dataset=tables", *places)
    ok("predict", f"run={AWKWARD} runs", places[0], plugin, f"out={AWKWARD}.csv")
    made = {path.name.removeprefix(AWKWARD) for path in Path().glob("[!.]*")}
    assert made == {"", " runs", " results", ".csv", "cache"}
