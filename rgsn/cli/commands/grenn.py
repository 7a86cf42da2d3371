"""Run the GReNN paper's case study, print its values, and draw its graphs and rules.

rgsn grenn                                 # writes to results/grenn/case-study/
rgsn grenn paths.results=out format=pdf    # png, pdf or svg
"""

from dataclasses import dataclass, field
from pathlib import Path

from rgsn.cli.options import parse
from rgsn.drawing.diagram import FORMATS
from rgsn.grenn import case_study
from rgsn.outputs import adopt, write_output
from rgsn.settings import check_choice


@dataclass
class Places:
    results: str = "results"


@dataclass
class Options:
    paths: Places = field(default_factory=Places)
    format: str = "png"


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments)
    check_choice("format", options.format, FORMATS)
    folder = Path(options.paths.results).expanduser() / "grenn" / "case-study"
    study = case_study.run()
    print(study.report(), flush=True)
    values = folder / "values.txt"
    if values.is_file() and values.read_bytes().startswith(b"The middle graph, after"):
        figures = [folder / f"{name}.{kind}" for name in study.figures() for kind in FORMATS]
        adopt(folder, [values, *figures])  # an older release kept no list of its outputs
    write_output(values, study.report())
    study.draw(folder, f".{options.format}")
    print(f"Figures: {folder}")
