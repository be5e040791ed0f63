"""From text to cells, and from cells to numbers."""

import csv
import re
from collections.abc import Iterator

import numpy as np

Line = tuple[int, str]  # its number in the file, and its text

SEPARATORS = (";", "\t", "|", ",", " ")  # a comma comes late, since it can also be a decimal mark
COMMENT = re.compile(r"\s*\"?(#(?!N/A|NAME\?|[A-Z/0]+!)|//|%)")  # a spreadsheet's #N/A or #DIV/0! is data
MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"}

_SAMPLE = 400  # lines from each end
_TRAILING_COMMENT = re.compile(r"(?<=\d)\s+(#(?!N/A)|//)[^\"]*$")
_NUMERIC = re.compile(r"[-+]?(?:[.,]?\d[\d.,' ]*(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_TIDY = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'", "\ufeff": "", "\x1a": ""})


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|\d+)"
    unsigned = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+]?(?:{unsigned}|inf|infinity)", re.IGNORECASE)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def lines(text: str) -> Iterator[Line]:
    """The lines that hold something. A quoted cell can span several."""
    pending = ""
    for number, line in enumerate(re.split(r"\r*\n|\r", text.translate(_TIDY)), 1):
        line = pending + line
        open_quote = line.count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', line.replace('""', ""))
        pending = line + " " if open_quote and not COMMENT.match(line) else ""
        if len(pending) > 10_000:
            break
        if not pending and line.strip(' \t,;|"'):
            yield number, _TRAILING_COMMENT.sub("", line)
    if pending:
        raise ValueError(f"a quotation mark is never closed, at {pending[:30]!r}")


def split(text: str, separator: str) -> list[str]:
    if '"' not in text:
        return text.split() if separator == " " else [cell.strip() for cell in text.split(separator)]
    try:
        cells = next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]
    return [cell.strip() for cell in cells]


def count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells)


def find_separator(found: list[Line]) -> str:
    """The one that gives the most lines with three numbers."""
    sample = [text for _, text in found[:_SAMPLE] + found[_SAMPLE:][-_SAMPLE:] if not COMMENT.match(text)]

    def whole(cell: str, separator: str) -> bool:
        """Neither "1," from "1, 2, 3" nor "5 2" from "1,5 2,5" is a whole cell."""
        return not (separator == " " and cell.endswith(",")) and not (separator == "," and " " in cell)

    def fitting(separator: str) -> int:
        rows = ([cell for cell in split(text, separator) if whole(cell, separator)] for text in sample)
        return sum(count_numbers(row) >= 3 for row in rows)

    best = max(SEPARATORS, key=fitting)
    if not fitting(best):
        raise ValueError("no line has three numbers separated by commas, semicolons, tabs, bars or spaces")
    return best


def _decimal_mark(cells: list[str], line_numbers: list[int], separator: str) -> str:
    """The mark under which every cell is a number."""

    def first_misfit(pattern: re.Pattern[str]) -> int:
        bad = (
            i for i, cell in enumerate(cells) if not pattern.fullmatch(cell) and cell.lower() not in MISSING
        )
        return next(bad, len(cells))

    def complaint(index: int, fault: str) -> ValueError:
        return ValueError(f"on line {line_numbers[index // 3]}, {cells[index][:30]!r} {fault}")

    reach = {mark: first_misfit(pattern) for mark, pattern in _NUMBERS.items()}
    mark = max(reach, key=reach.__getitem__)
    if (index := reach[mark]) < len(cells):
        mixed = any(pattern.fullmatch(cells[index]) for pattern in _NUMBERS.values())
        raise complaint(index, "mixes decimal marks with earlier values" if mixed else "is not a number")
    doubtful = set(",." if separator == ";" else ",")  # a point groups thousands only beside semicolons
    for index, cell in enumerate(cells if reach[","] == len(cells) == reach["."] else []):
        if doubtful & set(cell):
            raise complaint(
                index,
                "could have a decimal mark or a thousands mark, and no other value settles it: "
                "save the numbers with more or fewer than three decimals",
            )
    return mark


def to_points(cells: list[str], line_numbers: list[int], separator: str) -> np.ndarray:
    """Three cells for each line number, as rows of floats."""
    mark = _decimal_mark(cells, line_numbers, separator)
    plain = str.maketrans(mark, ".", ".,' ".replace(mark, ""))
    values = [np.nan if cell.lower() in MISSING else float(cell.translate(plain)) for cell in cells]
    return np.array(values, np.float64).reshape(-1, 3)
