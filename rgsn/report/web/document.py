"""Fills the template. Jinja escapes every name, and the page's policy lets no other script run."""

import base64
import hashlib
from functools import partial
from pathlib import Path

import jinja2

from rgsn.outputs import adopt, write_output
from rgsn.report import page
from rgsn.report.web import glossary, numbers
from rgsn.report.web.sections import GROUPS, Section

FOLDER = Path(__file__).parent
SIGNATURE = b"<title>rgsn report</title>"


def write(path: Path, sections: list[Section], repeat: numbers.Repeat) -> None:
    """Writes the page as one file, with its style, scripts and data inside."""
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
    script = "".join(scripts)
    text = environment.get_template("page.html").render(
        sections=sections,
        groups={group: [s for s in sections if s.group == group] for group in GROUPS},
        style=style,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
        numbers=partial(numbers.of, repeat=repeat),
        terms=glossary.used_by,
        family_grid=page.family_grid,
        method=page.METHOD,
        paper=page.PAPER,
    )
    adopt(path.parent, [path] if path.is_file() and SIGNATURE in path.read_bytes() else [])
    write_output(path, text)
