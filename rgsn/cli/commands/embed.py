"""Write each node's vector from a trained run's last hidden layer.

  rgsn embed run=runs/tables out=embeddings.parquet      columns: id, e0, e1, ...
  rgsn embed run=runs/tables dataset.path=newer/graph.yaml out=embeddings.csv

type=NAME picks a node type; by default it is the one that has the labels. The other options are
those of `rgsn predict`.
"""

from dataclasses import dataclass

from rgsn.cli import trained


@dataclass
class Options(trained.RunOptions):
    out: str = "embeddings.parquet"
    type: str | None = None


def main(arguments: list[str]) -> None:
    options = trained.parse(Options, arguments)
    from rgsn.data.tables.write import write_table

    out = trained.output(options.out)
    embeddings = options.predictor().embed(type=options.type)
    write_table(embeddings, out)
    print(f"{len(embeddings):,} vectors of {embeddings.shape[1] - 1} numbers written to {out}")
