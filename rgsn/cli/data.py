"""`rgsn data`: fetches and checks a data set, and says what is in it."""

from rgsn.cli import jobs
from rgsn.cli.config import configure


def main(arguments: list[str]) -> None:
    dataset = jobs.load(configure(arguments))
    print(f"{dataset.name} ({dataset.origin}), fingerprint {dataset.fingerprint[:12]}\n\nNodes")
    for name, count in dataset.counts.items():
        features = dataset.features.get(name)
        inputs = "a learned table" if features is None else f"{features.shape[1]:,} features"
        print(f"{count:>12,}  {name}: {inputs}")
    print("\nEdges, reverses included")
    for relation in dataset.schema.relations:
        print(f"{dataset.graph.num_edges(relation):>12,}  {' '.join(relation)}")
    print(f"\nTask: {dataset.classes} classes of {dataset.target}")
    for split, ids in dataset.splits.items():
        print(f"{len(ids):>12,}  {split}")
