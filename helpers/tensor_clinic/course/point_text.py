"""Points from delimited text, as people and spreadsheets save it.

The separator, the decimal mark and the columns are each settled from the whole table. Where two
readings fit, or a line does not fit, the error says so: nothing is guessed and no point is dropped.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

Line = tuple[int, str]  # its number in the file, and its text

_SEPARATORS = (";", "\t", "|", ",", " ")  # a comma comes late, since it can also be a decimal mark
_SAMPLE = 400  # lines
_COMMENT = re.compile(r"^\s*\"?(#|//|%)")
_TRAILING_COMMENT = re.compile(r"\s+(#|//)\s[^\"]*$")
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"}
_NUMERIC = re.compile(r"[-+]?(?:[.,]?\d[\d.,' ]*(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_AXIS = re.compile(
    r"(?:(?:pos|position|point|coord|coordinate)[ _.-]?)?([xyz])"
    r"(?:\s*[(\[/].*|[ _-]?(?:[cmk]?m|coord\w*|pos\w*))?"
)
_SUMMARY = re.compile(r"\W*(sub|grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)
_TIDY = str.maketrans(
    {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'", "\ufeff": None, "\x1a": None}
)


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|\d+)"
    return re.compile(
        rf"[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity)", re.I
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _split(text: str, separator: str) -> list[str]:
    if '"' not in text:
        return text.split() if separator == " " else [cell.strip() for cell in text.split(separator)]
    try:
        cells = next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]
    return [cell.strip() for cell in cells]


def _numbers_in(cells: list[str]) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells)


def _lines(text: str) -> Iterator[Line]:
    pending = ""
    for number, line in enumerate(re.split(r"\r*\n|\r", text.translate(_TIDY)), 1):
        line = pending + line
        # A quoted cell can hold a line break.
        open_quote = line.count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', line.replace('""', ""))
        pending = line + " " if open_quote and not _COMMENT.match(line) else ""
        if len(pending) > 10_000:
            break
        if not pending and line.strip(' \t,;|"'):
            yield number, _TRAILING_COMMENT.sub("", line)
    if pending:
        raise ValueError(f"a quotation mark is never closed, at {pending[:30]!r}")


def _separator(lines: list[Line]) -> str:
    sample = [text for _, text in lines[:_SAMPLE] + lines[_SAMPLE:][-_SAMPLE:] if not _COMMENT.match(text)]

    def fitting(separator: str) -> int:
        rows = (_split(text, separator) for text in sample)
        if separator == " ":  # "1, 2, 3" is no row of three numbers that end in a comma
            return sum(_numbers_in([cell for cell in row if cell[-1:] != ","]) >= 3 for row in rows)
        # "1,5 2,5 3,5" is no row with the numbers "5 2" and "5 3".
        return sum(_numbers_in([c for c in row if separator != "," or " " not in c]) >= 3 for row in rows)

    best = max(_SEPARATORS, key=fitting)
    if not fitting(best):
        raise ValueError("no line has three numbers separated by commas, semicolons, tabs, bars or spaces")
    for other in _SEPARATORS[:3]:  # "1,5;2,5" is two numbers, however it looks to a comma
        if best == "," and all(_numbers_in(_split(text, other)) >= 2 for text in sample[-3:]):
            raise ValueError(f"its rows have only two numbers when split at {other!r}, and points need three")
    return best


def _named_columns(names: list[str]) -> list[int] | None:
    axes = [match[1] if (match := _AXIS.fullmatch(name.lower().strip("#/% "))) else None for name in names]
    if not set("xyz") <= set(axes):
        return None
    if twice := [axis for axis in "xyz" if axes.count(axis) > 1]:
        raise ValueError(f"its header has two columns for {twice[0]}: remove one")
    return [axes.index(axis) for axis in "xyz"]


def _header(above: list[Line], separator: str) -> list[str] | None:
    """The last line above the numbers that names x, y and z, even in a comment."""
    for _, text in reversed(above):
        bare = re.sub(r"^\s*(#|//|%)\s*(?=\w)(\w+:|FIELDS)?\s*", "", text)
        for mark in (separator, *_SEPARATORS):
            names = _split(re.sub(r"\s+[(\[][^)\]]*[)\]]", "", bare), mark)
            if _named_columns(names) and (mark == separator or len(names) == 3):
                return names
    return None


def _unnamed_columns(rows: list[list[str]]) -> list[int]:
    """The first three columns of numbers, unless the first could be a row number."""
    numeric = [c for c in range(len(rows[0])) if any(_NUMERIC.fullmatch(row[c]) for row in rows)]
    if len(numeric) < 3:
        raise ValueError("it has fewer than three columns of numbers")
    whole = [all(re.fullmatch(r"[-+]?\d+", row[c]) for row in rows) for c in numeric]
    if len(numeric) > 3 and whole[0]:
        first = [int(row[numeric[0]]) for row in rows]
        if len(rows) > 1 and (set(np.diff(first)) == {1} or not any(whole[1:4])):
            raise ValueError(
                "its first column could be x or a point's number: add a header that names x, y and z"
            )
        if len(numeric) == 6 and all(whole) and all(row[c].isdigit() for row in rows for c in numeric[1::2]):
            raise ValueError(
                "its six columns of whole numbers could be three with decimal commas: "
                "add a header that names every column, or separate them with semicolons"
            )
    return numeric[:3]


def _decimal_mark(cells: list[str], numbers: list[int], separator: str) -> str:
    """The mark under which every cell is a number. Three cells belong to each line number."""
    misfit: dict[str, int | None] = {}
    for mark, pattern in _NUMBERS.items():
        bad = (
            i for i, cell in enumerate(cells) if not pattern.fullmatch(cell) and cell.lower() not in _MISSING
        )
        misfit[mark] = next(bad, None)
    fits = [mark for mark, index in misfit.items() if index is None]
    if not fits:
        index = max(index or 0 for index in misfit.values())
        why = (
            "mixes decimal marks with earlier lines"
            if any(p.fullmatch(cells[index]) for p in _NUMBERS.values())
            else "is not a number"
        )
        raise ValueError(f"on line {numbers[index // 3]}, {cells[index][:30]!r} {why}")
    doubtful = "," if separator != ";" else ",."  # a point groups thousands only where semicolons separate
    for index, cell in enumerate(cells if len(fits) == 2 else []):
        if any(mark in cell for mark in doubtful):
            raise ValueError(
                f"on line {numbers[index // 3]}, {cell!r} could have a decimal mark or a thousands mark, and no "
                "other value settles it: save the numbers with more or fewer than three decimals"
            )
    return fits[0]


def _table(lines: list[Line], separator: str) -> tuple[list[str] | None, list[int], list[list[str]]]:
    """The header's names if it has x, y and z, then the number and the cells of each line of data."""
    rows = [(n, text, _split(text, separator)) for n, text in lines]
    data = [not _COMMENT.match(text) or text.upper().startswith("#N/A") for _, text, _ in rows]
    start = next(i for i, row in enumerate(rows) if data[i] and _numbers_in(row[2]) >= 3)
    names = _header(lines[:start], separator)
    width = Counter(
        len(row[2]) for row in rows[start : start + _SAMPLE] if _numbers_in(row[2]) >= 3
    ).most_common(1)[0][0]
    # A title can hold three numbers, and a damaged or gappy first point fewer. Only the title is passed over.
    for index in range(start + 1, min(len(rows), start + 20) if names is None else 0):
        if data[index] and (names := _header([lines[index]], separator)):
            if all(_numbers_in(row[2]) < len(row[2]) for row in rows[start:index]):
                start = index + 1
            break
    while start and (not data[start - 1] or _starts_like_a_point(rows[start - 1][2], width)):
        start -= 1
    titles = {text for _, text, _ in rows[:start]}  # a header can be repeated further down
    body = [r for r, keep in zip(rows[start:], data[start:], strict=True) if keep and r[1] not in titles]
    while body and (_SUMMARY.match(body[-1][1]) or _is_prose(body[-1][2])):
        body.pop()
    if not body:
        raise ValueError("it has a header and no points")
    if [row[2] for row in body[:1]] in ([["0", "1", "2"]], [["", "0", "1", "2"]]) and names is None:
        if body[0][2][0] == "":
            names, body = ["", "x", "y", "z"], body[1:]
        elif len(body) > 1 and all("." in cell for cell in body[1][2]):
            raise ValueError(f"line {body[0][0]} could be a point or column numbers: replace it with x, y, z")
    return names, [n for n, _, _ in body], [cells for _, _, cells in body]


def _starts_like_a_point(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    numbers = _numbers_in(cells)
    gappy = len(cells) == width and all(c.lower() in _MISSING or _NUMERIC.fullmatch(c) for c in cells)
    return (gappy and numbers > 0) or (
        numbers >= 2 and len(filled) <= max(width, 3) and numbers >= len(filled) - 1
    )


def _is_prose(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in _MISSING]
    return (
        bool(filled)
        and _numbers_in(filled) < 2
        and bool(re.search(r"[^\W\d_]{3}", filled[0] + filled[-1]))
        and not _NUMERIC.fullmatch(filled[0])
    )


def parse_points(text: str) -> np.ndarray:
    lines = list(_lines(text))
    separator = _separator(lines)
    names, numbers, rows = _table(lines, separator)
    # Cells left empty at the end of a line mean nothing, but filled ones beyond the usual width do.
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if (
        names
        and separator == " "
        and len(names) == width - 1
        and [r[0] for r in rows[:2]] in (["0", "1"], ["1", "2"])
    ):
        names = ["", *names]  # R and pandas leave their column of row numbers unnamed
    named = _named_columns(names) if names else None
    most, least = (len(names), max(named) + 1) if names and named else (width, width)
    for number, row in zip(numbers, rows, strict=True):
        if len(row) < least:
            row += [""] * (
                separator != " "
                and not named
                and len(row) >= 3
                and not any(r[-1] for r in rows[:5] if len(r) == width)
            )
        if len(row) < least or any(row[most:]) or (separator == " " and len(row) < width and least > 3):
            hint = " (decimal commas need semicolons between the columns)" * (
                separator == "," and len(row) > most
            )
            raise ValueError(f"line {number} has {len(row)} values where {most} are expected{hint}")
    columns = named or _unnamed_columns([row[:width] for row in rows])
    cells = [row[column] for row in rows for column in columns]
    mark = _decimal_mark(cells, numbers, separator)
    plain = str.maketrans(mark, ".", ".,' ".replace(mark, ""))
    values = [np.nan if cell.lower() in _MISSING else float(cell.translate(plain)) for cell in cells]
    return np.array(values, np.float64).reshape(-1, 3)
