import json
import shutil
import subprocess
import sys
from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import rgsn
from rgsn.cli.main import main
from rgsn.errors import DataError
from rgsn.infer.newcomers import input_vectors
from rgsn.tasks import MultiLabel
from tests.configs import MODELS
from tests.shops import copy_shop, edit, settings_of, shop_frames, trained, with_frames

QUICK = "train.epochs=1", "metapath2vec.epochs=1", "sampler.steps=1"


def several_labels():
    description, books, purchases = shop_frames()
    books["genre"] += np.where(books.binding == "hardback", "|gift", "")
    description["predict"] |= {"separator": "|", "allow": ["book"]}  # gift is a copy of binding
    return description, books, purchases


def grown(description, books, purchases):
    """In another order, without labels, and with a new book, its new author and a new reader."""
    book = {"book_id": "new", "title": "Murder unheardof", "year": 2030, "authors": "a99|a01"}
    books = pd.concat([books[::-1], pd.DataFrame([book])]).drop(columns="genre")
    reader = pd.DataFrame({"reader": "r00", "book_id": ["b001", "b002"]})
    return with_frames(description, books, pd.concat([purchases, reader]))


@pytest.mark.parametrize(("model", "chosen"), [("auto", []), ("rgsn", ["model=rgsn"])])
def test_a_copied_run_predicts_in_a_fresh_process_without_the_tables(model, chosen):
    books = pd.read_csv(copy_shop() / "books.csv")
    command = ["train", "dataset=tables", "dataset.path=shop/graph.yaml", "device=cpu"]
    assert main([*command, *chosen]) == 0
    (run,) = Path("runs/tables").glob(f"{model}-*")
    shutil.copytree(run, "moved")
    test = rgsn.from_tables("shop").splits["test"].numpy()
    for folder in ("shop", "runs", "cache"):
        shutil.rmtree(folder)
    subprocess.run([sys.executable, "-m", "rgsn", "predict", "run=moved", "out=p.csv"], check=True)

    found, record = pd.read_csv("p.csv"), json.loads(Path("moved/record.json").read_text())
    classes = [f"probability_{genre}" for genre in sorted(books.genre.dropna().unique())]
    assert list(found) == ["id", "label", "probability", *classes, "split", "true_label"]
    assert found.id.tolist() == books.book_id.tolist()
    accuracy = (found.label == books.genre)[test].mean()
    assert accuracy == pytest.approx(record["metrics"]["test_accuracy"])
    assert accuracy > 0.7
    assert main(["embed", "run=moved", "out=e.parquet"]) == 0
    embeddings = pd.read_parquet("e.parquet").set_index("id")
    head = rgsn.load_checkpoint("moved/checkpoint.pt").network.head
    logits = head(torch.tensor(embeddings.loc[found.id].to_numpy())).detach()
    if model == "rgsn":  # whose predictions have no trees blended in
        scale = rgsn.Predictor.load("moved", "cpu").readout.calibration["scale"]
        chances = (scale * logits).softmax(1).amax(1)
        np.testing.assert_allclose(chances, found.probability, rtol=1e-5)


def test_runs_on_one_data_set_share_the_stored_graph():
    copy_shop()
    assert main(["train", "-m", "dataset=tables", "dataset.path=shop", "seed=0,1", QUICK[0]]) == 0
    first, second = Path("runs").rglob("graph-*.pt")
    assert first.samefile(second)


def test_two_classes_get_graded_probabilities():
    description, books, _ = shop_frames()
    books["genre"] = books.genre.map(lambda g: "yes" if g == "crime" else "no", "ignore")
    predictor = trained(description, "train.epochs=40")
    both = predictor.predict(top=2)
    assert both.groupby("id").probability.sum().to_numpy() == pytest.approx(1)
    yes = both[both.label == "yes"].probability.to_numpy()
    assert yes.std() > 0.1
    test = predictor.dataset.splits["test"].numpy()
    area = metrics.roc_auc_score(books.genre[test] == "yes", yes[test])
    assert predictor.metrics["test_roc_auc"] == pytest.approx(area)
    assert area > 0.8


def test_several_labels_are_learned_and_listed():
    description, books, _ = several_labels()
    predictor = trained(description, "train.epochs=100")
    found = predictor.predict().groupby("id").label.agg(set)
    test = books.iloc[predictor.dataset.splits["test"].numpy()]
    true = test.genre.str.split("|").map(set)
    shares = [len(a & b) / len(a | b) for a, b in zip(found[test.book_id], true, strict=True)]
    assert predictor.metrics["test_accuracy"] == pytest.approx(np.mean(shares))
    assert np.mean(shares) > 0.7
    assert predictor.predict(top=9).probability.nunique() > 1000


def test_multi_label_scores_are_scikit_learn_s():
    logits, labels = torch.randn(200, 5).round(decimals=1), torch.randint(2, (200, 5)).char()
    task = MultiLabel("", labels, {}, 5)
    found, chosen = task.score(logits, labels), task.chosen(logits)
    assert found["accuracy"] == pytest.approx(
        metrics.jaccard_score(labels, chosen, average="samples")
    )
    for average in ("macro", "micro"):
        assert found[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(labels, chosen, average=average)
        )
    assert found["loss"] == pytest.approx(
        metrics.log_loss(labels.flatten(), logits.sigmoid().flatten())
    )
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, logits))


@pytest.mark.parametrize("kind", ["several labels", "no features"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_trains_is_saved_and_takes_newer_tables(model, kind):
    description, books, purchases = several_labels() if kind == "several labels" else shop_frames()
    if kind == "no features":
        description["nodes"]["book"] = {"file": books, "id": "book_id"}
    predictor = trained(description, f"model={model}", *QUICK)
    predictor.save("saved")
    loaded = rgsn.Predictor.load("saved", "cpu")
    pd.testing.assert_frame_equal(loaded.predict(top=2), predictor.predict(top=2))
    newer = loaded.on(grown(description, books, purchases)).predict(["new", "b001"], top=1)
    assert newer.id.tolist() == ["new", "b001"]
    assert newer.probability.between(0, 1).all()


def test_the_same_graph_in_another_order_gives_the_same_predictions(device):
    description, books, purchases = shop_frames()
    predictor = trained(description, f"device={device}")
    moved = predictor.on(with_frames(description, books[::-1], purchases[::-1]))
    found = moved.predict(books.book_id)
    pd.testing.assert_frame_equal(found, predictor.predict(), atol=1e-5)


def test_known_ids_keep_their_rows_and_new_ones_start_from_their_neighbours():
    description, books, purchases = shop_frames()
    predictor = trained(description)
    moved = predictor.on(grown(description, books, purchases))

    def vectors(it, name):
        rows = input_vectors(it.network, it.graph.features, name).detach()
        return dict(zip(it.dataset.ids[name].text().to_pylist(), rows, strict=True))

    for name in ("book", "author", "reader"):  # the books' scalers are those of training
        after = vectors(moved, name)
        for key, row in vectors(predictor, name).items():
            torch.testing.assert_close(after[key], row)
    book = vectors(moved, "book")
    torch.testing.assert_close(vectors(moved, "reader")["r00"], (book["b001"] + book["b002"]) / 2)
    torch.testing.assert_close(vectors(moved, "author")["a99"], book["new"])


def test_a_graph_that_is_not_a_newer_version_is_refused():
    description, books, purchases = shop_frames()
    predictor = trained(description)
    with pytest.raises(DataError, match="scalers and vocabularies of its own"):
        predictor.on(rgsn.from_tables(with_frames(description, books.assign(year=1), purchases)))
    description["edges"][1]["relation"] = "borrowed"
    with pytest.raises(DataError, match="lacks the relation reader bought book"):
        predictor.on(description)
    with pytest.raises(DataError, match="No book has the id 'b1'"):
        predictor.predict("b1")


def test_a_dgl_graph_trains_and_grows():
    dgl.seed(0)
    graph = dgl.rand_graph(200, 600)
    graph.ndata["feat"] = torch.randn(200, 8)
    graph.ndata["label"] = (graph.ndata["feat"][:, 0] > 0).long()
    dataset = rgsn.from_dgl(graph, class_names=["low", "high"])
    predictor = rgsn.Predictor.fit(dataset, settings_of("train.epochs=40"))
    assert predictor.metrics["test_accuracy"] > 0.8
    graph.add_nodes(1, {"feat": torch.eye(8)[:1] * 3})
    assert predictor.on(graph).predict([200]).loc[0, ["id", "label"]].tolist() == [200, "high"]


def test_a_table_runs_on_tables_with_several_labels():
    folder = copy_shop()
    several_labels()[1].to_csv(folder / "books.csv", index=False)
    edit(folder / "graph.yaml", "label: genre", 'label: genre, separator: "|", allow: [book]')
    for table in ("table2", "table4", "table6"):
        assert main(["table", table, "dataset=tables", "dataset.path=shop", "seeds=1", *QUICK]) == 0
        assert "not run" not in Path(f"results/{table}/tables/{table}.md").read_text()


@pytest.fixture(scope="module")
def briefly_trained():
    return trained(None, QUICK[0])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("predict", "not a run's folder"),
        ("predict run=nowhere", "not a run's folder"),
        ("predict run=saved out=p.xlsx", "must end in one of .csv"),
        ("predict run=saved top=0", "top must be at least 1"),
        ("predict run=saved outt=p.csv", "There is no option outt"),
        ("predict run=saved model.within=x.py:X", "was trained with model.within=sim_attn"),
        ("explain run=saved node=007", "No book has the id '007'"),
        ("explain run=saved node=b001 label=Crime", "cookery, crime"),
        ("update run=saved", "dataset.path"),
        ("train dataset=tables", "needs dataset.path"),
        ("train dataset=imdb dataset.path=x", "needs dataset=tables"),
        ("train dataset=tables dataset.path=x.yaml", "x.yaml is missing"),
    ],
)
def test_a_bad_command_gets_a_short_error(command, words, briefly_trained, capsys):
    briefly_trained.save("saved")
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert words in error
    assert "Traceback" not in error


@pytest.mark.parametrize("in_file", [False, True])
def test_a_relation_from_a_pattern_is_trained_on_and_made_again_for_newer_tables(in_file):
    shop, books = copy_shop(), shop_frames()[1]
    pattern = "source:book <-wrote- a:author -wrote-> target:book; source.year < target.year"
    edit(shop / "graph.yaml", "    text:", "    attributes: [year]\n    text:")
    match, where = pattern.split("; ")
    definition = f"{{match: '{match}', where: '{where}', reverse: false}}"
    edit(shop / "graph.yaml", "", f"relations: {{later: {definition}}}" if in_file else "")
    option = [] if in_file else [f"+dataset.relations={{later: {definition}}}"]
    assert main(["train", "dataset=tables", "dataset.path=shop", QUICK[0], *option]) == 0

    predictor = rgsn.Predictor.load("runs", "cpu")
    edit(shop / "books.csv", "", "new,Soup,2030,9,hardback,a01,\n")
    moved = predictor.on(shop)
    earlier = moved.dataset.graph.in_edges(240, etype="later")[0]
    assert earlier.tolist() == books.index[books.authors.str.contains("a01")].tolist()
    live = predictor.live()
    live.update_to(shop)
    pd.testing.assert_frame_equal(live.predict(), moved.predict(), atol=1e-5)


def test_a_relation_without_edges_trains_and_later_takes_some():
    description, books, purchases = shop_frames()
    predictor = trained(with_frames(description, books, purchases[:0]))
    assert predictor.on(description).predict().probability.between(0, 1).all()
