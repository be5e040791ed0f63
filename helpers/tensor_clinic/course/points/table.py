"""Find the points in delimited text, as people and spreadsheets save it.

Where two readings fit, or a line of data does not, the error says so: nothing is guessed.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from tensor_clinic.course.points import cells as text_cells
from tensor_clinic.course.points.cells import COMMENT, MISSING, SEPARATORS, count_numbers, split

_UNIT = r"(?:\s*[(\[/].*|[ _-]?(?:[cmk]?m|coord\w*|pos\w*))?"
_AXIS = re.compile(rf"(?:(?:pos|position|point|coord|coordinate)[ _.-]?)?([xyz]){_UNIT}")
_SUMMARY = re.compile(r"\W*(sub|grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)
_WORDS = re.compile(r"\W*[^\W\d_]{2}|[-=]{3}")


class Row(NamedTuple):
    number: int
    text: str
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.text))

    @property
    def is_all_numbers(self) -> bool:
        """True with gaps too, as long as there is one number."""
        filled = [cell for cell in self.cells if cell.lower() not in MISSING]
        return not self.is_comment and 0 < len(filled) == count_numbers(filled)

    @property
    def is_prose(self) -> bool:
        first = next((cell for cell in self.cells if cell.lower() not in MISSING), "")
        return count_numbers(self.cells) < 2 and bool(_WORDS.match(first))


def _named_columns(names: list[str]) -> list[int] | None:
    axes = [match[1] if (match := _AXIS.fullmatch(name.lower())) else None for name in names]
    if not set("xyz") <= set(axes):
        return None
    if twice := [axis for axis in "xyz" if axes.count(axis) > 1]:
        raise ValueError(f"its header has two columns for {twice[0]}: remove one")
    return [axes.index(axis) for axis in "xyz"]


def _names(row: Row, separator: str) -> list[str] | None:
    """The column names, if this line names x, y and z. It may be a comment, with a separator of its own."""
    if row.cells == ["", "0", "1", "2"]:  # pandas' default header
        return ["", "x", "y", "z"]
    bare = re.sub(r"^\s*(#|//|%)\s*(?=\w)(\w+:)?\s*|^FIELDS ", "", row.text)
    bare = re.sub(r" +[(\[][^)\]]*[)\]]", "", bare)  # units
    for mark in (separator, *SEPARATORS * row.is_comment):
        if _named_columns(names := split(bare, mark)):
            return names
    return None


def _find_data(rows: list[Row], separator: str) -> tuple[list[str] | None, list[Row]]:
    """The header's names if it has x, y and z, and the rows between the titles and the footnotes."""
    plain = next((i for i, row in enumerate(rows[:100]) if row.is_all_numbers and len(row.cells) > 2), 100)
    headers: list[tuple[int, list[str] | None]] = [
        (i, names) for i, row in enumerate(rows[: plain + 1]) if (names := _names(row, separator))
    ]
    start, names = (
        headers[0] if headers and not rows[headers[0][0]].is_comment else (headers or [(-1, None)])[-1]
    )
    body = [row for row in rows[start + 1 :] if not row.is_comment]
    first = next((i for i, row in enumerate(body) if count_numbers(row.cells) >= 3), None)
    if first is None:
        raise ValueError("it has a header and no points")
    # Above the first full row there may be titles and units, but also points that are damaged or have gaps.
    while first and _could_be_a_point(body[first - 1], named=names is not None):
        first -= 1
    titles = {row.text for row in rows[: start + 1] + body[:first]}  # a header can be repeated further down
    body = [row for row in body[first:] if row.text not in titles]
    while len(body) > 1 and (_SUMMARY.match(body[-1].text) or body[-1].is_prose):
        body.pop()
    if not names and body[1:] and body[0].cells == ["0", "1", "2"] and all("." in c for c in body[1].cells):
        raise ValueError(f"line {body[0].number} could be a point or column numbers: replace it with x, y, z")
    return names, body


def _could_be_a_point(row: Row, named: bool) -> bool:
    numbers = count_numbers(row.cells)
    if named:
        return numbers > 0
    return (row.is_all_numbers and len(row.cells) > 2) or numbers >= max(2, len(row.cells) - 1)


def _unnamed_columns(rows: list[list[str]]) -> list[int]:
    """The first three columns of numbers, unless they could be something else."""
    found = {
        i: column for i, column in enumerate(map(list, zip(*rows, strict=True))) if count_numbers(column)
    }
    numeric = list(found.values())
    if len(numeric) < 3:
        raise ValueError("it has fewer than three columns of numbers")
    whole = [all(re.fullmatch(r"[-+]?\d+", cell) for cell in column) for column in numeric]
    if len(numeric) > 3 and whole[0] and len(rows) > 1:
        if set(np.diff([int(cell) for cell in numeric[0]])) == {1} or not any(whole[1:4]):
            raise ValueError(
                "its first column could be x or a point's number: add a header that names x, y, z"
            )
        if len(numeric) == 6 and all(whole) and all(c.isdigit() for col in numeric[1::2] for c in col):
            raise ValueError(
                "its six columns of whole numbers could be three with decimal commas: "
                "add a header that names every column, or separate them with semicolons"
            )
    return list(found)[:3]


def _without_trailing_gaps(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def parse_points(text: str) -> np.ndarray:
    lines = list(text_cells.lines(text))
    separator = text_cells.find_separator(lines)
    names, body = _find_data([Row(number, line, split(line, separator)) for number, line in lines], separator)
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    if names and len(names) == width - 1 and [row.cells[0] for row in body[:2]] in (["0", "1"], ["1", "2"]):
        counting = all(row.cells[0] == str(int(body[0].cells[0]) + i) for i, row in enumerate(body))
        names = ["", *names] if counting and body[0].cells[-1] else names  # R leaves row numbers unnamed
    columns = _named_columns(names) if names else None
    columns = columns or _unnamed_columns([row.cells for row in body if len(row.cells) == width])
    width = len(names) if names else width
    for row in body:
        # With spaces for separators, a missing value would shift the ones after it.
        too_few = len(row.cells) < (width if separator == " " else max(columns) + 1)
        if too_few or (len(row.cells) > width and _without_trailing_gaps(row.cells) > width):
            hint = " (decimal commas need semicolons between the columns)" * (
                separator == "," and not too_few
            )
            raise ValueError(
                f"line {row.number} has {len(row.cells)} values where {width} are expected{hint}"
            )
    cells = [row.cells[column] for row in body for column in columns]
    return text_cells.to_points(cells, [row.number for row in body], separator)
