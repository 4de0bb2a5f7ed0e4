"""The cells of one file to records: a time, an entity, and a state for each variable."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from agentd.agent.observations import DEFAULT_ENTITY
from agentd.agentfile.spec import Spec
from agentd.errors import BadInput
from agentd.ingest.payload import entity_name
from agentd.ingest.tables.ahead import ahead
from agentd.ingest.tables.columns import (
    EMPTY,
    as_text,
    find_columns,
    named_column,
    reject_totals,
    time_cells,
    time_columns,
)
from agentd.ingest.tables.dates import Dates
from agentd.ingest.tables.files import Chunk, TableFile
from agentd.ingest.tables.numbers import Numbers
from agentd.ingest.tables.options import Faults, Options, Rejections
from agentd.model.gaussian import LARGEST, Gaussian
from agentd.model.variable import NONE, SOFT, Variable, fold

ABSENT = -3  # in place of a state: the file has no such column, so the reading stays
NO_TIME = -np.inf

_BAD = -4


def record_type(variables: list[Variable]) -> np.dtype:
    """`number` has the readings of the variables that take numbers, in order. `row` counts through all the files."""
    measured = sum(variable.measured for variable in variables)
    fields = [("number", "f8", (measured,)), ("entity", "i4"), ("state", "i2", (len(variables),))]
    return np.dtype([("time", "f8"), ("row", "i8"), *fields], align=True)


class Rows:
    def __init__(self, file: TableFile, spec: Spec, options: Options, times: Callable[[], Iterable[pl.Series]]) -> None:
        self.file = file
        self.columns = find_columns(file, spec.model.variables)
        if not self.columns:
            has, needs = (
                ", ".join(list(names)[:8])[:200] for names in (filter(None, file.names), spec.model.variables)
            )
            raise BadInput(f"{file.path} has no column named after a variable ({needs}); its columns are {has}")
        self.time = time_columns(file, options.time, self.columns.values())
        self.entity = named_column(file, options.entity) if options.entity else None
        self._numbers = Numbers(file, options.decimal)
        self._dates = Dates(file.path, spec.timezone, options.time_format, times)

    @property
    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.time, self.entity}
        return [name for column, name in enumerate(self.file.names) if name and column not in used]

    def records(
        self, variables: list[Variable], entities: dict[str, int], rejections: Rejections
    ) -> Iterator[tuple[np.ndarray, int]]:
        """The good rows of each chunk, and the bytes read. New entities are added to `entities`."""
        first_states = [state for each in variables if self.columns.get(each.name) == 0 for state in each.states]
        for chunk in ahead(self.file.chunks()):
            records = np.zeros(len(chunk.lines), record_type(variables))
            if self.entity is not None and self.time:
                number = partial(_entity, entities)
                records["entity"] = _by_distinct(chunk.cells[self.entity], number, chunk.faults)
            else:
                records["entity"] = entities.setdefault(DEFAULT_ENTITY, len(entities))
            records["time"] = (
                self._dates.read(time_cells(chunk, self.time), records["entity"], chunk.faults)
                if self.time
                else NO_TIME
            )
            self._read_values(chunk, variables, records)
            reject_totals(chunk, first_states)
            chunk.faults.report(rejections, self.file.path, chunk.lines)
            yield records[~chunk.faults.bad] if chunk.faults.bad.any() else records, chunk.done

    def _read_values(self, chunk: Chunk, variables: list[Variable], records: np.ndarray) -> None:
        records["state"], records["number"] = ABSENT, np.nan
        measured = {variable.name: at for at, variable in enumerate(v for v in variables if v.measured)}
        numbers = self._numbers.read({at: chunk.cells[at] for name, at in self.columns.items() if name in measured})
        self.file.number_types = self._numbers.plain_types(numbers.keys() - {self.entity, *self.time})
        for position, variable in enumerate(variables):
            if (column := self.columns.get(variable.name)) is None:
                continue
            cells, state = chunk.cells[column], partial(_state, variable)
            if not variable.measured:
                records["state"][:, position] = _by_distinct(cells, state, chunk.faults)
                continue
            records["number"][:, measured[variable.name]] = number = numbers[column].to_numpy()
            if isinstance(variable, Gaussian):
                states, words = np.full(len(number), SOFT, np.int16), ~(np.abs(number) <= LARGEST)
            else:
                states, words = _bins(number, np.array(variable.edges)), np.isnan(number)
            if words.any():
                states[words] = _by_distinct(as_text(cells).set(pl.Series(~words), None), state, chunk.faults)[words]
            records["state"][:, position] = states


def _bins(numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A search mispredicts its branches, so for a few edges it is quicker to compare with each."""
    return (numbers >= edges[:, None]).sum(0, np.int16) if len(edges) <= 64 else edges.searchsorted(numbers, "right")


def _by_distinct(cells: pl.Series, read: Callable[[str], int], faults: Faults) -> np.ndarray:
    """`read` of each cell, called once for each distinct one."""
    cells = as_text(cells).fill_null("")
    distinct = cells.unique(maintain_order=True)
    codes, reasons = [], {}
    for cell in distinct:
        try:
            codes.append(read(cell))
        except BadInput as error:
            codes.append(_BAD)
            reasons[cell] = str(error)
    read_cells = np.array(codes, np.int32)[cells.cast(pl.Enum(distinct)).to_physical().to_numpy()]
    faults.add(read_cells == _BAD, lambda row: reasons[cells[row]])
    return read_cells


def _state(variable: Variable, cell: str) -> int:
    if not cell:
        return NONE
    try:
        return variable.state(cell)
    except BadInput:
        tidy = cell.strip(' \t"\0')
        if fold(tidy) in EMPTY:
            return NONE
        whole, comma, decimals = tidy.partition(",")
        if not variable.measured and comma and decimals.isdigit() and len(decimals) != 3:
            tidy = f"{whole}.{decimals}"
        if tidy == cell:
            raise
        return variable.state(tidy)


def _entity(entities: dict[str, int], cell: str) -> int:
    return entities[cell] if cell in entities else entities.setdefault(entity_name(cell.strip()), len(entities))
