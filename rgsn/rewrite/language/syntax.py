"""Cuts a rule's text into nested lines, and a line's picture into nodes and arrows."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from rgsn.rewrite.errors import RuleError

MOST_CHARACTERS, DEEPEST = 100_000, 20
NAME = r"[^\W\d]\w*"
LABEL = r'\w+|"(?:\\.|[^"\\])*"'  # a type's name, in quotes unless it is one word
_PIECE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[#()\[\]]""")
_NODE = re.compile(rf"\s*(?P<name>{NAME})?(?:\s*:\s*(?P<type>{LABEL}))?")
_ARROW = re.compile(rf"\s*(?:-(?P<out>{LABEL})?->|<-(?P<back>{LABEL})?-)")
_END = re.compile(r"\s*(?:(?P<more>,)|where\b(?P<guard>.*)|$)")


@dataclass
class Line:
    """A logical line, with the lines that are indented under it."""

    number: int
    indent: int
    text: str
    children: list["Line"] = field(default_factory=list)

    @property
    def keyword(self) -> str:
        return self.text.split()[0]

    @property
    def rest(self) -> str:
        return self.text.removeprefix(self.keyword).strip()


class Box(NamedTuple):
    """`name:Type(attribute=value)`, of which any part may be missing."""

    name: str | None
    type: str | None
    attributes: str


class Arrow(NamedTuple):
    """`-label->` between two boxes."""

    source: int  # a place in the picture's boxes
    label: str | None
    target: int


class Picture(NamedTuple):
    """The nodes and arrows on one line, and the text after its `where`."""

    boxes: list[Box]
    arrows: list[Arrow]
    guard: str | None


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place` in front of the message of a `RuleError` from the block."""
    try:
        yield
    except RuleError as error:
        raise RuleError(f"{place}: {error}") from error.__cause__


def quoted(name: str) -> str:
    """Spells a node or edge type's `name` as a rule must: in quotes, unless it is one word."""
    return name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)


def unquoted(label: str | None) -> str | None:
    """The inverse of `quoted`."""
    try:
        return json.loads(label) if label and label.startswith('"') else label
    except ValueError:
        raise RuleError(f"Cannot read the name {label}.") from None


def read_lines(text: str) -> list[Line]:
    """Returns the outermost lines. One goes on after a comma, or while a bracket is open."""
    if len(text) > MOST_CHARACTERS:
        raise RuleError(f"A rule may have {MOST_CHARACTERS:,} characters; this has {len(text):,}.")
    stack, depth, unfinished = [Line(0, -1, "")], 0, False
    for number, raw in enumerate(text.lstrip("\n").expandtabs(4).split("\n"), start=1):
        for piece in _PIECE.finditer(raw):
            if piece[0] == "#":
                raw = raw[: piece.start()]
                break
            depth += (piece[0] in "([") - (piece[0] in ")]")
        if not raw.strip():
            continue
        if unfinished:
            stack[-1].text += " " + raw.strip()
        else:
            line = Line(number, len(raw) - len(raw.lstrip()), raw.strip())
            while stack[-1].indent >= line.indent:
                stack.pop()
            siblings = stack[-1].children
            if siblings and siblings[0].indent != line.indent:
                raise RuleError(f"Line {number} is not indented like any line before it.")
            if len(stack) > DEEPEST:
                raise RuleError(f"Line {number} is nested more than {DEEPEST} deep.")
            stack[-1].text = stack[-1].text.removesuffix(":")  # a habit from Python
            siblings.append(line)
            stack.append(line)
        unfinished = depth > 0 or raw.rstrip().endswith(",")
    return stack[0].children


def read_picture(text: str) -> Picture:
    """Reads `a:A -r-> b <-s- c:C(x=1), d:D where a.x > 0`."""
    boxes: list[Box] = []
    arrows: list[Arrow] = []
    at = 0
    while True:
        node = _NODE.match(text, at)
        if node is None or not (node["name"] or node["type"]):
            raise _unexpected(text, at, "a node, such as p or p:Post")
        at = _past_brackets(text, node.end())
        name = None if node["name"] == "_" else node["name"]
        boxes.append(Box(name, unquoted(node["type"]), text[node.end() + 1 : at - 1]))
        if arrow := _ARROW.match(text, at):
            ends = len(boxes) - 1, len(boxes)
            source, target = ends if arrow[0].endswith(">") else ends[::-1]
            arrows.append(Arrow(source, unquoted(arrow["out"] or arrow["back"]), target))
            at = arrow.end()
        elif (end := _END.match(text, at)) is None:
            raise _unexpected(text, at, "an arrow such as -by-> or <-by-, a comma, or `where`")
        elif end["more"]:
            at = end.end()
        else:
            return Picture(boxes, arrows, end["guard"])


def _past_brackets(text: str, start: int) -> int:
    if not text.startswith("(", start):
        return start
    depth = 0
    for piece in _PIECE.finditer(text, start):
        depth += (piece[0] == "(") - (piece[0] == ")")
        if not depth:
            return piece.end()
    raise RuleError("A bracket is never closed.")


def _unexpected(text: str, at: int, wanted: str) -> RuleError:
    rest = text[at:].strip()
    return RuleError(f"Expected {wanted}, but found {f'`{rest:.30}`' if rest else 'nothing'}.")
