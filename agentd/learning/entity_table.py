"""One `per_entity` variable: the steps that each entity has seen, stored under the entity's name."""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from agentd.learning.ageing import clock_at
from agentd.learning.backlog import Piece
from agentd.learning.exchange import exchange
from agentd.learning.fading import EPOCHS
from agentd.learning.likeness import (
    NEW,
    NOBODY,
    PAST,
    PRESENT,
    SUMS,
    Entities,
    Fleet,
    Lesson,
    add_entities,
    take_frames,
)
from agentd.learning.loans import Loans
from agentd.learning.names import family_of
from agentd.learning.policy import Policy
from agentd.model.model import Model
from agentd.model.variable import NONE
from agentd.sheets import Saved, Sheet

OWN, BACKUP = "learning.entity.", "learning.backup.entity."


class EntityTable:
    """The sheet is named after the family, so that of a family which an edit has changed just stays in the store."""

    def __init__(self, model: Model, variable: int, policy: Policy, saved: Saved) -> None:
        node = model.nodes[variable]
        self._epoch, (rows, _) = (policy.half_life or 0) / EPOCHS, node.table.p.shape
        row_of = np.where(np.isfinite(node.table.strength), np.arange(rows), NONE)[node.table.row_of]
        self.fleet = Fleet(
            np.array([*model.parents[variable], variable]), np.array([*row_of.strides, 0]) // row_of.itemsize,
            row_of.ravel(), np.zeros(rows, SUMS), np.zeros(node.table.p.shape), float(policy.step or 0), self._epoch,
        )  # fmt: skip
        blank = {
            "name": None, "steps": np.zeros(node.table.p.shape), "links": np.zeros((rows, 2)),
            "last": np.array([[NONE, NONE, 0]] * 2, np.int64), "clock": 0.0,
        }  # fmt: skip
        family = repr(family_of(model, variable)).encode() + node.table.row_of.tobytes()
        name = f"{node.name}.{zlib.crc32(family):08x}"
        self.sheet, self.backup = (Sheet(kind + name, blank, layout=node.name) for kind in (OWN, BACKUP))
        for sheet in (self.sheet, self.backup):
            if stored := saved.get(sheet.name):
                sheet.fill(stored)
        self._clock = 0.0  # the time to which all have faded
        self._elsewhere = self.fleet.sums.copy(), self.fleet.totals.copy()
        self._index()

    @property
    def names(self) -> list[str]:
        """Those that have learned something."""
        return self.sheet["name"][np.flatnonzero(self.sheet["steps"][: self.sheet.size].any(axis=(1, 2)))].tolist()

    def steps(self, name: str) -> np.ndarray:
        """By row and state."""
        return self.sheet["steps"][self._place[name]] if name in self._place else self.sheet.blank["steps"]

    def take(
        self, piece: Piece, names: list[str | None], entity: np.ndarray, ending: list[str] | None,
        loans: Loans, first: tuple[int, int, int],
    ) -> None:  # fmt: skip
        """As `take_frames`. `entity` is each frame's position in `names`; `ending` is None unless it learns.

        `first` is its first row and cell in the loans, and its column of the receipts.
        """
        for name in ending or ():
            if name not in self._place:
                self._admit(name)
        places = np.array([NOBODY if name is None else self._place.get(name, NEW) for name in names])[entity]
        sheet, tense = self.sheet, PRESENT if piece.variable == NONE else PAST
        entities = Entities(sheet["steps"], sheet["links"], sheet["last"], sheet["clock"], sheet.dirty)
        lesson = Lesson(0.0 if ending is None else piece.sign, tense, self._clock, piece.receipts, first[2])
        take_frames(self.fleet, entities, piece.frames, places, lesson, loans.unlikeness, loans.cases, *first[:2])
        if tense == PAST and lesson.sign > 0:  # the next step follows the newest as it now is
            last, places = sheet["last"], places[places >= 0]
            newest = places[last[places, PAST, 2] >= last[places, PRESENT, 2]]
            last[newest, PRESENT] = last[newest, PAST]

    def break_past(self, name: str) -> None:
        """Let the next steps of an entity's past follow none."""
        if name in self._place:
            self.sheet["last"][self._place[name], PAST, 0] = NONE

    def fade(self, time: float) -> None:
        if not self._epoch or math.isnan(time) or (clock := float(clock_at(time, self._epoch))) <= self._clock:
            return
        sheet, factor = self.sheet, 2 ** ((self._clock - clock) / (self._epoch * EPOCHS)) if self._clock else 1.0
        for column in ("steps", "links"):
            sheet[column][: sheet.size] *= factor
        self.skip_to(clock)
        self._sum()

    def skip_to(self, clock: float) -> None:
        """The time up to this fades nothing more."""
        sheet, self._clock = self.sheet, max(self._clock, clock)
        sheet["clock"][: sheet.size], sheet.dirty[: sheet.size] = self._clock, True

    def forget(self, names: Iterable[str]) -> None:
        places = [self._place.pop(name) for name in names if name in self._place]
        add_entities(self.fleet, self.sheet["steps"][places], self.sheet["links"][places], -1.0)
        self.sheet.clear(places)
        self._free += places

    def count_in(self, sums: np.ndarray, totals: np.ndarray) -> None:
        """Judge how alike entities are also by these sums, over those that other learners hold."""
        self._elsewhere = sums, totals
        self._sum()

    def reset(self) -> None:
        if self.names:
            self.backup.clear(slice(self.backup.size))
            self._exchange()

    def undo_reset(self) -> None:
        if self.backup["steps"][: self.backup.size].any():
            self._exchange()

    def _exchange(self) -> None:
        exchange(self.sheet, self.backup)
        self._index()

    def _index(self) -> None:
        names = self.sheet["name"][: self.sheet.size].tolist()
        self._place = {name: place for place, name in enumerate(names) if name is not None}
        self._free = [place for place, name in enumerate(names) if name is None]
        clocks = self.sheet["clock"][: len(names)]
        if not self._epoch and clocks.any():  # or a later `half_life` would fade them for the time without one
            clocks[:], self.sheet.dirty[: len(names)] = 0, True
        self._clock = float(clocks.max(initial=0))
        self._sum()

    def _sum(self) -> None:
        self.fleet.sums[:], self.fleet.totals[:] = self._elsewhere
        add_entities(self.fleet, self.sheet["steps"][: self.sheet.size], self.sheet["links"][: self.sheet.size], 1.0)

    def _admit(self, name: str) -> None:
        place = self._place[name] = self._free.pop() if self._free else self.sheet.size
        self.sheet.grow(place + 1)
        self.sheet["name"][place], self.sheet.dirty[place] = name, True
