"""Fetch and check a data set, print what is in it, and draw its schema.

rgsn data dataset=dblp
rgsn data dataset=ogbn-mag paths.data=/big/disk
"""

from rgsn.cli import jobs
from rgsn.cli.config import configure
from rgsn.report.render import render_schema


def main(arguments: list[str]) -> None:
    config = configure(arguments)
    folder = config.results_folder("schema")
    found = jobs.store_statistics(config, folder)
    print(f"{found.name} ({found.origin}), fingerprint {found.fingerprint[:12]}\n\nNodes")
    for name, count in found.nodes.items():
        inputs = f"{found.features[name]:,} features" if name in found.features else "no features"
        print(f"{count:>12,}  {name}: {inputs}")
    print("\nEdges; training also follows each backwards")
    for source, name, target, count in found.edges:
        print(f"{count:>12,}  {source} {name} {target}")
    print(f"\nTask: {found.classes} classes of {found.target}")
    for split, count in found.splits.items():
        print(f"{count:>12,}  {split}")
    print(f"\nSchema: {render_schema(folder)}")
