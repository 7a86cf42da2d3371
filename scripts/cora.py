"""Table 5's models on Cora, as a check on real features.

python -m scripts.cora FOLDER [--seeds N] [name=value ...]

FOLDER holds paper.csv.gz (id, topic, split, word_*) and cites.csv (a, b).
"""

import argparse
from dataclasses import replace
from pathlib import Path

import yaml

import rgsn
from rgsn.cli import jobs
from rgsn.cli.config import configure, load_table
from rgsn.dataset import Dataset
from rgsn.graph.features import dense
from rgsn.report import store
from rgsn.report.page import markdown
from rgsn.report.render import render

# Kipf and Welling's settings, and for GAT those of Veličković et al.
USUAL = (
    "model.depth=2 model.width=16 model.input_dropout=0.5 optimizer.decoupled=false "
    "optimizer.weight_decay=5e-4 train.epochs=200 train.patience=100"
)
DIFFERENCES = {
    "gat": "model.width=64 model.heads=8 model.activation=elu model.dropout=0.6 "
    "model.input_dropout=0.6 model.attention_dropout=0.6 optimizer.lr=0.005 train.epochs=500",
    "mlp": "model.batch_norm=false",
}


def load(folder: Path) -> Dataset:
    """Reads Cora, with each paper's word counts scaled to add up to 1, as is usual."""
    description = yaml.safe_load((Path(__file__).parents[1] / "examples/cora.yaml").read_bytes())
    for entry in (description["nodes"]["paper"], *description["edges"]):
        entry["file"] = folder / entry["file"]
    dataset = rgsn.from_tables(description, "cora")
    words = dense(dataset.features["paper"])
    return replace(dataset, features={"paper": words / words.sum(1, keepdim=True).clamp(min=1)})


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("overrides", nargs="*", help="options of `rgsn train`")
    arguments = parser.parse_intermixed_args(argv)
    dataset, spec, finished = load(arguments.folder), load_table("table5"), {}
    for row in spec.rows:
        usual = f"dataset.name=cora {USUAL} {DIFFERENCES.get(row.name, '')}".split()
        config, runs = configure([f"row={spec.overlay_of(row)}", *usual, *arguments.overrides]), []
        for seed in range(arguments.seeds):
            settings = replace(config.settings, seed=seed)
            runs.append(
                rgsn.run(dataset, settings, config.paths.runs, config.wandb, checkpoint=False)
            )
            print(f"{row.label} seed {seed}: {jobs.outcome(runs[-1])}", flush=True)
        finished[row.name] = [run.record for run in runs]
    store.write(config.results_folder(spec.name), finished)
    print(markdown(render(spec, config.results_folder(spec.name))))


if __name__ == "__main__":
    main()
