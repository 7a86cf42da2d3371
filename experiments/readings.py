"""Compares readings of M-GSN and GSN, which the paper only outlines, without any test node.

python -m experiments.readings mgsn
python -m experiments.readings gsn --cora FOLDER

Each writes a table to results/readings. FOLDER is that of `scripts.cora`.
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path

from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.svm import LinearSVC

import rgsn
from experiments.instances import instance_family
from rgsn.cli.config import configure
from rgsn.dataset import Dataset
from rgsn.files import write_text
from rgsn.infer import infer
from rgsn.models.families import FAMILIES
from rgsn.report.page import Grid, Page, markdown
from rgsn.settings import Settings
from rgsn.train.build import build_graph
from scripts import cora

RESULTS = Path("results/readings")
MGSN_SEEDS = {"imdb": 4, "dblp": 2}
GSN_SEEDS = 3
MESSAGES = {"far end": "", "whole instance": "model.family=instances sampler.name=full"}
NORMALISATIONS = {
    "none": "",
    "messages": "model.unit=messages",
    "output": "model.unit=output",
    "eq. 20": "tricks.norm=true model.input_norm=false",
}
# The message, the own term and the forms of (N) that were tried with them.
MGSN_READINGS = [
    ("far end", "none", ["none", "messages", "output"]),
    ("far end", "separate", ["none", "messages", "output", "eq. 20"]),
    ("far end", "tied", ["none", "output"]),
    ("whole instance", "none", ["none", "output"]),
]
BARE = "row=table5/gsn model.input_width=null model.head=false"
GSN_VARIANTS = {
    "GCN": "row=table5/gcn",
    "GSN as in the table, with an input projection and a linear head": "row=table5/gsn",
    "Bare GSN: without those two, as on ogbn-arxiv": BARE,
    "Bare, with a separate matrix for the own term": f"{BARE} model.own=separate",
    "Bare, with the mean for SIM-ATTN": f"{BARE} model.within=mean",
    "Bare, without Norm": f"{BARE} tricks.norm=false",
    "Bare, with the mean and without Norm": f"{BARE} tricks.norm=false model.within=mean",
    "Bare, with dropout 0.8 for 0.5": f"{BARE} model.dropout=0.8 model.input_dropout=0.8",
}


def without_test(dataset: Dataset, swap: bool = False) -> Dataset:
    """Drops the test nodes. A split cannot be empty, so one validation node takes their place."""
    train, valid = dataset.splits["train"], dataset.splits["valid"]
    train, valid = (valid, train) if swap else (train, valid)
    splits = {"train": train, "valid": valid[1:], "test": valid[:1]}
    return replace(dataset, task=replace(dataset.task, splits=splits))


def probe(dataset: Dataset, settings: Settings) -> tuple[float, float]:
    """Trains; returns an SVM's macro-F1 on the validation embeddings, and the validation loss."""
    nodes, result = dataset.splits["valid"], rgsn.fit(dataset, settings)
    x = infer(result.network, build_graph(dataset, settings), nodes).embeddings
    folds = RepeatedKFold(n_splits=5, n_repeats=4, random_state=settings.seed)
    scores = cross_val_score(
        LinearSVC(dual=False), x.double(), dataset.labels[nodes], cv=folds, scoring="f1_macro"
    )
    return 100 * scores.mean(), result.metrics["valid_loss"]


def mgsn() -> Page:
    """Each reading of M-GSN Mean on IMDB and DBLP."""
    rows = [[message, own, form] for message, own, forms in MGSN_READINGS for form in forms]
    for name, seeds in MGSN_SEEDS.items():
        shared = [f"dataset={name}", "row=table6/mgsn_mean", "evaluation.svm=false"]
        config = configure(shared)
        dataset = config.dataset.load(config.paths)
        halves = without_test(dataset), without_test(dataset, swap=True)
        FAMILIES["instances"] = instance_family(dataset)
        for row in rows:
            options = f"{MESSAGES[row[0]]} model.own={row[1]} {NORMALISATIONS[row[2]]}"
            settings = configure([*shared, *options.split()]).settings
            runs = [probe(halves[seed % 2], replace(settings, seed=seed)) for seed in range(seeds)]
            score, loss = map(statistics.mean, zip(*runs, strict=True))
            row += [f"{score:.1f}", f"{loss:.3f}"]
    columns = ["Message", "Own term", "(N)", "IMDB F1", "IMDB loss", "DBLP F1", "DBLP loss"]
    caption = (
        "F1 is the macro-F1 in percent of a linear SVM, cross-validated on the embeddings of the "
        "validation nodes; loss is the network's on those nodes. Odd seeds swap the training and "
        f"validation nodes. Means of {MGSN_SEEDS['imdb']} seeds on IMDB and {MGSN_SEEDS['dblp']} "
        "on DBLP. No test node is used."
    )
    grid = Grid([("", columns)], "lllrrrr", rows)
    return Page("Readings of M-GSN Mean", [grid], caption, [], [])


def accuracy(dataset: Dataset, settings: Settings) -> float:
    """Trains, and returns the validation accuracy in percent."""
    return 100 * rgsn.fit(dataset, settings).metrics["valid_accuracy"]


def gsn(folder: Path) -> Page:
    """GSN on Cora, with its parts and its dropout changed."""
    dataset, rows = without_test(cora.load(folder)), []
    for label, options in GSN_VARIANTS.items():
        settings = configure(f"dataset.name=cora {cora.USUAL} {options}".split()).settings
        scores = [accuracy(dataset, replace(settings, seed=seed)) for seed in range(GSN_SEEDS)]
        rows.append([label, f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"])
    caption = (
        "Accuracy in percent at the best validation epoch: mean ± sample standard deviation of "
        f"{GSN_SEEDS} seeds. No test node is used."
    )
    grid = Grid([("", ["Model", "Validation"])], "lr", rows)
    return Page("GSN on Cora, taken apart", [grid], caption, [], [])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", choices=["mgsn", "gsn"])
    parser.add_argument("--cora", type=Path, metavar="FOLDER")
    arguments = parser.parse_args(argv)
    if arguments.model == "gsn" and arguments.cora is None:
        parser.error("gsn needs --cora FOLDER")
    text = markdown(mgsn() if arguments.model == "mgsn" else gsn(arguments.cora))
    write_text(RESULTS / f"{arguments.model}.md", text)
    print(text)


if __name__ == "__main__":
    main()
