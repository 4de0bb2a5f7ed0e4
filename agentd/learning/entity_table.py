"""One `per_entity` variable: the steps that each entity has seen, stored under the entity's name."""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from agentd.learning.ageing import step_weights
from agentd.learning.exchange import exchange
from agentd.learning.fading import EPOCHS
from agentd.learning.frames import Frames
from agentd.learning.likeness import PAIRS, SUMS, SWITCHES, Fleet, add_entities, add_entity, derive_entity
from agentd.learning.names import family_of
from agentd.learning.policy import Policy
from agentd.learning.records import fill
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from agentd.model.variable import NONE
from agentd.sheets import Saved, Sheet

OWN, BACKUP = "learning.entity.", "learning.backup.entity."


class EntityTable:
    """The sheet is named after the family, so that of a family which an edit has changed just stays in the store."""

    def __init__(self, model: Model, variable: int, policy: Policy, saved: Saved) -> None:
        node = model.nodes[variable]
        self.variable, self._members, self._row_of = variable, [*model.parents[variable], variable], node.table.row_of
        self._step, self._epoch = float(policy.step or 0), (policy.half_life or 0) / EPOCHS
        self._learned = np.isfinite(node.table.strength)
        rows, first_row, first_cell = len(node.table.p), model.rows(variable).start, model.cells(variable).start
        self._fleet = Fleet(int(first_row), int(first_cell), np.zeros(rows, SUMS), np.zeros(node.table.p.shape))
        blank = {
            "name": None, "steps": np.zeros(node.table.p.shape), "links": np.zeros((rows, 2)),
            "last": np.array([NONE, NONE, 0], np.int64),  # the row and state of its last step, and the step after
            "epoch": 0.0,  # to which it has faded; 0 for none
        }  # fmt: skip
        family = repr(family_of(model, variable)).encode() + node.table.row_of.tobytes()
        name = f"{node.name}.{zlib.crc32(family):08x}"
        self.sheet, self.backup = (Sheet(kind + name, blank, layout=node.name) for kind in (OWN, BACKUP))
        for sheet in (self.sheet, self.backup):
            if stored := saved.get(sheet.name):
                sheet.grow(stored.size)
                fill(sheet, stored)
        self.effective = np.zeros(rows)  # of the entity last derived
        self._clock = 0.0  # the epoch to which all have faded
        self._elsewhere = self._fleet.sums.copy(), self._fleet.totals.copy()
        self._index()

    @property
    def names(self) -> list[str]:
        return list(self._place)

    def steps(self, name: str) -> np.ndarray:
        """By row and state."""
        return self.sheet["steps"][self._place[name]] if name in self._place else self.sheet.blank["steps"]

    def derive(self, name: str, shared: Parameters, own: Parameters) -> None:
        derive_entity(self._fleet, self.steps(name), shared, own, self.effective)

    def count(self, name: str, steps: Frames) -> None:
        """Add one STEPS frame, if it has a state for the whole family."""
        readings, labels = steps.readings[0].tolist(), steps.labels[0].tolist()
        *parents, state = case = [readings[each] if labels[each] == NONE else labels[each] for each in self._members]
        if min(case) < 0 or not self._learned[row := int(self._row_of[tuple(parents)])]:
            return
        place, step, length = self._place_of(name), int(steps.step[0]), int(steps.length[0])
        own, links, last = (self.sheet[column][place] for column in ("steps", "links", "last"))
        newest, weight = step_weights(self._step, self._epoch, self._clock, float(steps.time[0]), length)
        follows = last[0] == row and last[2] == step
        add_entity(self._fleet, row, own, links, -1.0)
        own[row, state] += weight
        links[row, PAIRS] += weight if follows else weight - newest
        links[row, SWITCHES] += newest if follows and last[1] != state else 0.0
        add_entity(self._fleet, row, own, links, 1.0)
        last[:], self.sheet["epoch"][place], self.sheet.dirty[place] = (row, state, step + length), self._clock, True

    def fade(self, time: float) -> None:
        if not self._epoch or math.isnan(time) or (epoch := float(math.ceil(time / self._epoch))) <= self._clock:
            return
        sheet, factor = self.sheet, 2 ** ((self._clock - epoch) / EPOCHS) if self._clock else 1.0
        for column in ("steps", "links"):
            sheet[column][: sheet.size] *= factor
        sheet["epoch"][: sheet.size], sheet.dirty[: sheet.size], self._clock = epoch, True, epoch
        self._sum()

    def forget(self, names: Iterable[str]) -> None:
        places = [self._place.pop(name) for name in names if name in self._place]
        add_entities(self._fleet, self.sheet["steps"][places], self.sheet["links"][places], -1.0)
        self.sheet.clear(places)
        self._free += places

    def count_in(self, sums: np.ndarray, totals: np.ndarray) -> None:
        """Judge how alike entities are also by these sums, over those that other learners hold."""
        self._elsewhere = sums, totals
        self._sum()

    def reset(self) -> None:
        if self._place:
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
        self._clock = float(self.sheet["epoch"][: len(names)].max(initial=0)) if self._epoch else 0.0
        self._sum()

    def _sum(self) -> None:
        self._fleet.sums[:], self._fleet.totals[:] = self._elsewhere
        add_entities(self._fleet, self.sheet["steps"][: self.sheet.size], self.sheet["links"][: self.sheet.size], 1.0)

    def _place_of(self, name: str) -> int:
        if name not in self._place:
            place = self._place[name] = self._free.pop() if self._free else self.sheet.size
            self.sheet.grow(place + 1)
            self.sheet["name"][place] = name
        return self._place[name]
