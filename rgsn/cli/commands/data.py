"""Check a data set, print what is in it, and draw its schema.

rgsn data dataset=tables dataset.path=my/graph.yaml    what was understood of your own tables
rgsn data dataset=dblp                                 a published one is fetched if need be
rgsn data dataset=ogbn-mag paths.data=/big/disk
"""

from rgsn.cli import aside, jobs
from rgsn.cli.config import configure

FOR_PDF = "matplotlib.backends.backend_pdf", "fontTools.subset"


def main(arguments: list[str]) -> None:
    with aside.prepared("rgsn.report.render:render_schema", *FOR_PDF) as render_schema:
        config = configure(arguments)
        folder = jobs.store_statistics(config, "schema")
        from rgsn.data.summary import summary  # brings in torch

        print(summary(jobs.load(config)), flush=True)
        print(f"\nSchema: {render_schema(folder)}")
