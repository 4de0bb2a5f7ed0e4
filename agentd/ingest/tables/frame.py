"""A table as a typed data frame, for the commands that have no agent file yet."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from agentd.errors import BadInput, quote
from agentd.ingest.tables.columns import (
    EMPTY,
    as_text,
    expected_names,
    named_column,
    reject_totals,
    time_cells,
    time_columns,
)
from agentd.ingest.tables.dates import Dates
from agentd.ingest.tables.files import Chunk, TableFile
from agentd.ingest.tables.numbers import Numbers
from agentd.ingest.tables.options import Options, Rejections
from agentd.model.variable import NO_READING

MAX_CELLS = 20_000_000
NUMERIC_SHARE = 0.95  # of a column's filled cells; the rest are then bad, and their rows rejected
FEW_NUMBERS = 20  # up to this many different ones beside a word are states, as in 0, 1, 2 and 3+

_EMPTY = [*EMPTY, "nan", "null"]


class Frame(NamedTuple):
    columns: pl.DataFrame  # each Float64 or String, null where empty; without time, entity and unnamed columns
    time: np.ndarray | None  # Unix seconds, ascending
    entity: pl.Series | None
    rejections: Rejections
    whole: bool  # false where the file has more rows than were read


def read_frame(path: Path, options: Options, zone: ZoneInfo, expected: Iterable[str] = ()) -> Frame:
    """The first rows of a file, up to about `MAX_CELLS` cells. `expected` names help to find the header."""
    file = TableFile(path, expected_names(expected, options), options.encoding)
    timed = time_columns(file, options.time)
    entity = named_column(file, options.entity) if options.entity else None
    names = {at: name.strip() for at, name in enumerate(file.names) if name.strip() and at not in (*timed, entity)}
    if len(set(names.values())) < len(names):
        twice = next(name for name in names.values() if list(names.values()).count(name) > 1)
        raise BadInput(f"{path} has two columns named {quote(twice)}; keep one")
    dates = Dates(path, zone, options.time_format, lambda: (time_cells(chunk, timed) for chunk in file.chunks()))
    typed, rejections = _Typed(names, Numbers(file, options.decimal)), Rejections()
    parts, rows, whole = [], 0, True
    for chunk in file.chunks():
        if rows * len(names) > MAX_CELLS:
            whole = False
            break
        reject_totals(chunk)
        columns = typed.read(chunk)
        who = as_text(chunk.cells[entity]) if entity is not None else pl.repeat("", len(chunk.lines), eager=True)
        time = dates.read(time_cells(chunk, timed), who.hash().to_numpy(), chunk.faults) if timed else chunk.lines
        chunk.faults.report(rejections, path, chunk.lines)
        # Names are trimmed, so none starts with a space.
        parts.append(pl.DataFrame(columns | {" time": time, " entity": who}).filter(~chunk.faults.bad))
        rows += len(parts[-1])
    if not rows:
        raise BadInput("\n  ".join([f"{path} has no row that can be used", *rejections.first]))
    frame = pl.concat(parts, how="vertical_relaxed").sort(" time", maintain_order=True)
    time, who = frame.drop_in_place(" time").to_numpy(), frame.drop_in_place(" entity")
    return Frame(frame, time if timed else None, None if entity is None else who, rejections, whole)


class _Typed:
    """The first chunk in which a column has any cell decides whether it is numeric."""

    def __init__(self, names: dict[int, str], numbers: Numbers) -> None:
        self._names, self._numbers = names, numbers
        self._numeric: dict[int, bool] = {}

    def read(self, chunk: Chunk) -> dict[str, pl.Series]:
        texts = {at: as_text(chunk.cells[at]).str.strip_chars(' \t"').str.normalize("NFC") for at in self._names}
        texts = {
            at: cells.set(cells.str.to_lowercase().is_in(_EMPTY).fill_null(False), None) for at, cells in texts.items()
        }
        numbers = self._numbers.read({at: cells for at, cells in texts.items() if self._numeric.get(at, True)})
        for at, cells in numbers.items():
            words = texts[at].is_not_null() & cells.is_null()
            # Among measurements `unavailable` is no reading; among names it may be a state.
            wrong = words & ~texts[at].str.to_lowercase().is_in(NO_READING).fill_null(False)
            if texts[at].count():
                measured = cells.n_unique() > FEW_NUMBERS and cells.count() * (1 - NUMERIC_SHARE) >= wrong.sum()
                self._numeric.setdefault(at, measured or not words.any())
            if self._numeric.get(at):
                self._reject_words(chunk, self._names[at], texts[at], wrong)
        return {name: (numbers if self._numeric.get(at, True) else texts)[at] for at, name in self._names.items()}

    def _reject_words(self, chunk: Chunk, name: str, texts: pl.Series, words: pl.Series) -> None:
        chunk.faults.add(words.to_numpy(), lambda row: f"{name} is {quote(texts[row])}, not a number")
