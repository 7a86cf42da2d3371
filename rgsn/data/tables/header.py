"""Finding the separator of a text file, and the line at which its table starts."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from rgsn.data.tables.columns import Request, quoted
from rgsn.data.tables.file import File
from rgsn.errors import DataError

SEPARATORS = ("\t", "::", ";", ",", "|", "\x01")
PUNCTUATION = re.compile(r"""[^\w\s"'.#%*()-]{1,4}""")  # any other separator in a header
COMMENTS = ("#", "%")
UNIT = "\x1f"  # stands in for a separator of several bytes, which the parsers do not take
MOST_TITLE_ROWS = 5  # that have the shape of a row of the table
NUMBER, WHOLE = re.compile(r"[+-]?\d+([.,]\d+)?"), re.compile(r"[+-]?\d+")


class Header(NamedTuple):
    """How a text file's table begins."""

    names: list[str]
    separator: str
    above: int  # lines of titles and comments
    start: int  # lines before the first row


def find_header(title: str, lines: list[str], file: File, request: Request) -> Header:
    """The layout of a file that starts with these lines. Refuses to take data for a header."""
    if file.header is False:
        return _numbered(title, lines, file)
    header = _named(lines, file, request)
    positions = list(request.positions(title, header.names).values())
    below = next((line for line in lines[header.start :] if line.strip()), "")
    first = split(below.replace('\\"', ""), header.separator, file)
    if file.header is None:
        _check_names_are_not_data(title, header, first, positions)
    if file.skip is None:
        _check_titles_are_not_data(title, header, lines[: header.above], file, positions)
    longer = len(first) == len(header.names) + 1 and first[-1]
    if longer and below[0] == lines[header.above][0] == '"':
        return header._replace(names=["", *header.names])  # R's write.table names no row names
    return header


def split(line: str, separator: str, file: File) -> list[str]:
    """The cells of one line, without surrounding spaces."""
    line = line.replace("\t", " ").strip() if separator == " " else line.replace(separator, UNIT)
    rows = csv.reader([line], **dialect(" " if separator == " " else UNIT, file))
    try:
        return [cell.replace(UNIT, separator).strip() for cell in next(rows, [])]
    except csv.Error:  # a cell too long to be a name
        return []


def dialect(separator: str, file: File) -> dict:
    """The arguments of `csv.reader`."""
    quoting = csv.QUOTE_NONE if file.quote is False else csv.QUOTE_MINIMAL
    return {"delimiter": separator, "quoting": quoting, "skipinitialspace": True}


def comment_marks(file: File) -> tuple[str, ...]:
    """What a comment may start with."""
    return COMMENTS if file.comment is None else tuple(filter(None, [file.comment]))


def is_comment(line: str, file: File) -> bool:
    """Whether a line reads as a comment. By default, `# note` does and `#ff0000` does not."""
    marked = line.startswith(comment_marks(file))
    return marked and (bool(file.comment) or bool(re.match(r"[#%]+\s", line)))


def _named(lines: list[str], file: File, request: Request) -> Header:
    """The first line that names all the wanted columns, or else the one that comes closest.

    Spaces, rarer separators and a header inside a comment are tried last: with them, a title that
    mentions the columns would pass for the header.
    """
    best, best_rank = Header([], ",", 0, 0), (0.0, 0)
    places = range(len(lines)) if file.skip is None else range(len(lines))[file.skip :][:1]
    for usual in (True, False):
        for at in places:
            line = lines[at] if usual else lines[at].lstrip("".join(comment_marks(file)))
            others = () if usual else (*dict.fromkeys(PUNCTUATION.findall(line[:200])), " ")
            if usual and file.comment and line.startswith(file.comment):
                continue
            for separator in [file.delimiter] if file.delimiter else (*_distinct_on(line), *others):
                names = split(line, separator, file)
                filled = sum(map(bool, names[1:])) + any(names)  # an index has no name
                if (rank := (request.share_in(names), filled)) > best_rank:
                    best, best_rank = Header(names, separator, at, at + 1), rank
            if best_rank > (1, 1):  # a line with one cell may be a title
                return best
        if best_rank == (1, 1):
            break
    return best


def _distinct_on(line: str) -> list[str]:
    """The usual separators, with just the first of those that are not in the line."""
    absent = [separator for separator in SEPARATORS if separator not in line]
    return [separator for separator in SEPARATORS if separator not in absent[1:]]


def _numbered(title: str, lines: list[str], file: File) -> Header:
    """Without a header, the separator is the one that parts every line into as many cells."""
    marks, skip = comment_marks(file), file.skip or 0
    texts = [at for at in range(skip, len(lines)) if lines[at].strip()]
    data = [at for at in texts if not lines[at].startswith(marks)] or texts
    widths = {
        separator: [len(split(lines[at], separator, file)) for at in data] or [0]
        for separator in ([file.delimiter] if file.delimiter else (*SEPARATORS, " "))
    }
    even = {s: found.count(found[0]) for s, found in widths.items() if found[0] > 1}
    tied = [separator for separator, count in even.items() if count == max(even.values())]
    separator = tied[0] if tied else next(iter(widths))
    if separator in ";," and len(rivals := [s for s in tied if s in ";,|"]) > 1:
        raise DataError(f"{title} may be parted by any of {rivals}. Set `delimiter`.")
    names = [str(number) for number in range(widths[separator][0])]
    above = next((at for at in texts if not is_comment(lines[at], file)), skip)
    marked = [at for at in texts if at >= above and at not in data]
    if marked == [above] and separator in lines[above]:  # as in #source,target
        raise DataError(f"{title}, row {above + 1} may be a comment or a row. Set `comment`.")
    return Header(names, separator, above, above)


def _check_names_are_not_data(
    title: str, header: Header, first: list[str], positions: Sequence[int]
) -> None:
    """pandas names columns 0, 1 and so on. That is plain only above cells of another kind."""
    used = [at for at in positions or range(len(header.names)) if at < len(first)]
    kind = WHOLE if all(WHOLE.fullmatch(header.names[at]) for at in used) else NUMBER
    if used and all(kind.fullmatch(row[at]) for row in (header.names, first) for at in used):
        raise DataError(
            f"{title}, row {header.start}: {quoted(header.separator.join(header.names))} may be "
            "the header or a row of data. Set `header: false` to go by the columns' numbers, "
            "from 0, or `header: true`."
        )


def _check_titles_are_not_data(
    title: str, header: Header, above: list[str], file: File, positions: Sequence[int]
) -> None:
    """A line above the header may be a row if it has as many cells, and fills those in use."""
    rows = [
        at
        for at, line in enumerate(above)
        if len(cells := split(line, header.separator, file)) == len(header.names)
        and 2 * sum(bool(cells[i]) for i in positions) > len(positions)
        and sum(map(bool, cells)) >= min(2, len(cells))
        and not is_comment(line, file)
    ]
    if len(rows) > MOST_TITLE_ROWS or (len(above) - 1 in rows and len(header.names) > 1):
        raise DataError(
            f"{title}, row {rows[0] + 1}: {quoted(above[rows[0]])} looks like data, but the "
            f"header seems to be row {header.start}. Move the header to the top; or set "
            f"`skip: {header.above}` if all above it is a title, or `header: false` if it is data."
        )
