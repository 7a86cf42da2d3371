"""Show which relations and neighbours drove one prediction.

  rgsn explain run=runs/tables node=b017                 prints a table, draws explanation.png
  rgsn explain run=runs/tables node=b017 label=poetry out=why.pdf
  rgsn explain run=runs/tables node=ada target=b017      the paths behind a link

A cause's effect is how far the label's log-odds fall without it: above 0, it spoke for the label.
By default the label is the likeliest. The other options are those of `rgsn predict`.
"""

from dataclasses import dataclass

from omegaconf import MISSING

from rgsn.cli import trained
from rgsn.outputs import check_output


@dataclass
class Options(trained.RunOptions):
    node: str = MISSING
    label: str | None = None
    target: str | None = None
    out: str = "explanation.png"


def main(arguments: list[str]) -> None:
    options = trained.parse(Options, arguments)
    check_output(options.out)
    explanation = options.predictor().explain(options.node, options.target or options.label)
    explanation.draw(options.out)
    print(f"{explanation}\n\nPicture: {options.out}")
