"""Picks the command. Each is imported only when it is run, so that help answers at once."""

import sys
from importlib import import_module

HELP = {
    "train": """Train one model, or a sweep of them.

  rgsn train dataset=imdb model=rgsn tricks.flag=true seed=0 train.epochs=50
  rgsn train -m model=rgcn,rgsn seed=0,1,2      a sweep; finished runs are reused
  rgsn train dataset=ogbn-mag row=table4/rgsn3  one row of a table
  rgsn train --cfg job                          list every option with its value""",
    "table": """Train the runs that a table of the paper lacks, then render it.

  rgsn table table4                             on the paper's data, with 10 seeds
  rgsn table table4 dataset=mini-mag seeds=3    on a small generated graph
  rgsn table table6 dataset=imdb                table1 to table6 work alike

The options of `rgsn train` apply to every run. checkpoints=first|all|none says
which seeds keep their weights.""",
    "figures": """Draw the paper's figures.

  rgsn figures                                  5 and 8 from the data; 6 and 7 from finished tables
  rgsn figures dataset=mini-mag""",
    "all": """Make every table and figure, after saying what that downloads and trains.

  rgsn all                                      run it again to go on where it stopped
  rgsn all dataset=mini-mag seeds=2""",
    "report": """Render every table and figure again from its records.

  rgsn report
  rgsn report paths.results=my/results""",
    "data": """Fetch and check a data set, print what is in it, and draw its schema.

  rgsn data dataset=dblp
  rgsn data dataset=ogbn-mag paths.data=/big/disk""",
}
USAGE = "\n".join(
    [
        "usage: rgsn COMMAND [name=value ...]\n",
        *(f"  {command:9}{text.splitlines()[0]}" for command, text in HELP.items()),
        "\n`rgsn COMMAND --help` gives examples.",
    ]
)


def main(argv: list[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if {"-h", "--help"} & {command, *arguments}:
        print(HELP.get(command, USAGE))
        return 0
    if command not in HELP:
        print(f"rgsn: {command} is not a command. Choose from: {', '.join(HELP)}.", file=sys.stderr)
        return 2
    from rgsn.cli import failures

    try:
        import_module(f"rgsn.cli.{command}").main(arguments)
    except KeyboardInterrupt:
        print("rgsn: Stopped. Finished runs are kept.", file=sys.stderr)
        return 130
    except Exception as error:
        failures.show(error)
        return 1
    return 0
