"""Fills the template. Jinja escapes every name, and the page's policy lets no other script run."""

import base64
import hashlib
from pathlib import Path

import jinja2

from rgsn.files import write_text
from rgsn.report import page
from rgsn.report.web.sections import Section

FOLDER = Path(__file__).parent


def write(path: Path, sections: list[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["bold"] = lambda cell: isinstance(cell, page.Bold)
    style, *scripts = (
        (FOLDER / name).read_text("utf-8") for name in ("page.css", "charts.js", "page.js")
    )
    script, groups = "".join(scripts), dict[str, dict[str, list[tuple[int, Section]]]]()
    for number, section in enumerate(sections, start=1):
        groups.setdefault(section.group, {}).setdefault(section.name, []).append((number, section))
    text = environment.get_template("page.html").render(
        sections=sections,
        groups=groups,
        style=style,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
        family_grid=page.family_grid,
        method=page.METHOD,
        paper=page.PAPER,
    )
    write_text(path, text)
