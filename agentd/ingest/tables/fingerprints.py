"""Remembers what has been learned, so that a table given twice, or again after it has grown, counts once."""

import hashlib
from pathlib import Path

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from agentd.ingest.tables.rows import ABSENT, NO_TIME
from agentd.model.variable import Variable
from agentd.sheets import Saved, Sheet

SHEET = "learned_tables"
LEAST_UNTIMED_PREFIX = 1000  # rows; fewer cases than this may open two different tables by chance


def learned_tables(saved: Saved) -> Sheet:
    """A row for each file: how many good rows it had, the sum of their hashes, and a hash of its bytes."""
    sheet = Sheet(SHEET, {"rows": np.int64(0), "sum": np.uint64(0), "bytes": np.uint64(0)})
    if SHEET in saved:
        sheet.fill(saved[SHEET])
    return sheet


class Fingerprint:
    """Of one file. Rows are hashed as they were read, so another name, separator or format changes nothing."""

    def __init__(self, path: Path, learned: Sheet, variables: list[Variable]) -> None:
        with path.open("rb") as file:
            self._bytes = hashlib.file_digest(file, xxh3_64).intdigest()
        self._learned, self._variables = learned, variables
        self._rows, self._sum, self._prefix, self._timed = 0, np.zeros(1, np.uint64), 0, False

    def add(self, records: np.ndarray, entities: np.ndarray) -> None:
        """`entities` has the hash of each entity's name."""
        if not len(records):
            return
        self._timed = records["time"][0] != NO_TIME
        place = (
            records["time"].view(np.uint64) if self._timed else np.arange(len(records), dtype=np.uint64) + self._rows
        )
        hashes = _mix(_mix(place) ^ entities[records["entity"]])
        numbers = iter(records["number"].T)
        content = np.zeros(len(records), np.uint64)
        for variable, states in zip(self._variables, records["state"].T, strict=True):
            cells = _measured(variable, states, next(numbers).copy()) if variable.measured else _named(variable, states)
            content += 0 if states[0] == ABSENT else cells
        sums = _mix(hashes ^ content).cumsum() + self._sum
        for rows, total in zip(*(self._learned[key][: self._learned.size] for key in ("rows", "sum")), strict=True):
            if 0 < rows - self._rows <= len(sums) and sums[rows - self._rows - 1] == total:
                self._prefix = max(self._prefix, int(rows))
        self._rows, self._sum = self._rows + len(records), sums[-1:].copy()

    def finish(self) -> int:
        """Records the file, and returns how many of its first rows had been learned before."""
        sheet = self._learned
        same_bytes = (sheet["bytes"][: sheet.size] == self._bytes) & (sheet["rows"][: sheet.size] == self._rows)
        if self._prefix == self._rows or same_bytes.any():
            return self._rows
        sheet.grow(sheet.size + 1)
        for column, value in (("rows", self._rows), ("sum", self._sum[0]), ("bytes", self._bytes)):
            sheet[column][sheet.size - 1] = value
        return self._prefix if self._timed or self._prefix >= LEAST_UNTIMED_PREFIX else 0


def name_hashes(names: list[str], owner: str = "") -> np.ndarray:
    return np.array([xxh3_64_intdigest(f"{owner}\0{name}".encode()) for name in names], np.uint64)


def _named(variable: Variable, states: np.ndarray) -> np.ndarray:
    return name_hashes([*variable.states, ""], variable.name).take(np.maximum(states, -1))


def _measured(variable: Variable, states: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    hashes, words = _mix(numbers.view(np.uint64) ^ name_hashes([variable.name])), np.isnan(numbers).nonzero()[0]
    hashes[words] = _named(variable, states[words])
    return hashes


def _mix(x: np.ndarray) -> np.ndarray:
    """Spreads each bit over the word, as SplitMix64 does."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
