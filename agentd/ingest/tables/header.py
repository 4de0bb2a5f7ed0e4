"""Finds the separator and the header of a text table, below any title rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from agentd.model.variable import fold

SAMPLE_LINES = 200

_SEPARATORS = "\t;|, "  # where two fit equally the first wins, since commas and spaces also occur inside cells


class Header(NamedTuple):
    separator: str
    names: list[str]  # one for each cell of a row; "" for a column that has none
    line: int  # counted from 1


@lru_cache(4096)
def folded(name: str) -> str:
    """A column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", fold(name))


def find_header(lines: list[str], expected: Iterable[str]) -> Header:
    """`expected` has names that the header is likely to hold. Without them the shape of the rows decides."""
    wanted = {folded(name) for name in expected} - {""}
    return max((_best(lines, separator, wanted) for separator in _SEPARATORS), key=lambda found: found[0])[1]


def _best(lines: list[str], separator: str, wanted: set[str]) -> tuple[tuple[float, ...], Header]:
    rows = [_cells(line, separator) for line in lines]
    filled = [row for row in rows if any(row)] or [[""]]
    widths = Counter(len(row) for row in filled)
    width = max(widths, key=lambda width: (widths[width], width))
    used = max(len(_trimmed(row)) for row in filled if len(row) == width)

    def fitness(at: int) -> tuple[int, bool, bool]:
        named = sum(map(bool, rows[at]))
        above_data = at + 1 == len(rows) or len(rows[at + 1]) >= len(_trimmed(rows[at]))
        return len(wanted.intersection(map(folded, rows[at]))), named >= max(used - 1, min(used, 2), 1), above_data

    at = max(range(len(rows)), key=fitness)
    below = [row for row in rows[at + 1 :] if any(row)]
    # Unquoted decimal commas also make rows one cell longer than the header.
    splits_numbers = separator == "," and not any(line.startswith('"') for line in lines[at + 1 :])
    names = _aligned(_trimmed(rows[at]), below, splits_numbers)
    agreement = sum(len(row) == len(names) or row is rows[at] for row in filled) / len(filled)
    # Spaces separate only where the expected names show that they do.
    divides = len(_trimmed(rows[at])) > 1 and separator != " "
    return (fitness(at)[0], divides, round(agreement, 1)), Header(separator, names, at + 1)


def _cells(line: str, separator: str) -> list[str]:
    if line.startswith(("sep=", "```")):
        return []
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def _aligned(names: list[str], rows: list[list[str]], splits_numbers: bool) -> list[str]:
    """R writes a name before each row and none above them; spreadsheets write empty columns after the last."""
    widths = Counter(len(row) for row in rows)
    width = max(widths, key=lambda width: (widths[width], -width), default=0)
    usual = [row for row in rows if len(row) == width]
    first = [row[0] for row in usual]
    counted = first == [str(number + 1) for number in range(len(first))]
    named = len(set(first)) == len(first) and (counted or not splits_numbers or not any(map(str.isdigit, first)))
    if width == len(names) + 1 and any(row[-1] for row in usual) and named:
        return ["", *names]
    return names + [""] * (width - len(names)) if not any(any(row[len(names) :]) for row in usual) else names
