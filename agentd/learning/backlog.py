"""Steps that ended without a label, kept with their numbers for the learners that the history does not serve.

When a late label covers such a step, or its window closes on `otherwise`, it is handed back once, as a STEPS frame.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from agentd.learning.frames import FORGET, LATE, PASS, STEPS, Frames, blank_frames
from agentd.learning.late import STAGES
from agentd.learning.policy import Policy
from agentd.model.gaussian import CARRIER, carried
from agentd.model.model import Model
from agentd.model.variable import NONE, SOFT
from agentd.sheets import Saved, Sheet

BACKLOG = "learning.runs.backlog."

_OF_FRAMES = "entity", "step", "length", "time"
Rows = dict[str, np.ndarray]  # some of a backlog's, by column


class Backlog:
    """Of the steps that lack one `variable`, with what they knew of `members`: a ring of `policy.history` bytes."""

    def __init__(
        self, owner: str, model: Model, policy: Policy, variable: int, members: set[int], saved: Saved
    ) -> None:
        self.variable, self._model, self._policy = variable, model, policy
        self._otherwise = policy.otherwise.get(variable, NONE)
        named = sorted(members - {variable}, key=lambda at: model.nodes[at].name)
        self._numbers = np.array([at for at in named if at in model.gaussians], np.int64)
        self._others = np.array([at for at in named if at not in model.gaussians], np.int64)
        blank = {
            "entity": np.int32(NONE), "step": np.int64(0), "length": np.int64(0), "time": 0.0, "serial": np.int64(NONE),
            "states": np.zeros(len(self._others), np.int16), "numbers": np.zeros(len(self._numbers)),
        }  # fmt: skip
        self._room = max(policy.history // sum(np.asarray(each).nbytes for each in blank.values()), 2)
        layout = [self._room, policy.step, *([model.nodes[at].name, *model.nodes[at].states] for at in named)]
        self.sheet = sheet = Sheet(f"{BACKLOG}{owner}.{model.nodes[variable].name}", blank, layout=layout)
        if (stored := saved.get(sheet.name)) and stored.layout == layout:
            sheet.fill(stored)
        self._serial = int(self._column("serial").max(initial=NONE)) + 1
        self._clocks = Sheet("", {"time": -np.inf})  # by entity: the end of its newest step
        self._stage = -np.inf

    def cuts(self, frames: Frames) -> np.ndarray:
        """The frames after which `take` must be called, so that nothing depends on where batches end."""
        forgetting = frames.kind == FORGET
        cuts = (frames.kind == LATE) | (forgetting & ~np.append(forgetting[1:], False))
        cuts[self._room - 1 :: self._room] = True
        if self._otherwise != NONE:
            stages = np.fmax.accumulate(np.append(self._stage, self._stages(frames)))
            cuts |= stages[1:] > stages[:-1]
        return cuts

    def take(self, frames: Frames) -> Iterator[Frames]:
        """Note frames that have no cut but at their end, and yield the steps that have now got their label."""
        kind, labels = frames.kind, frames.labels[:, self.variable]
        ended = (kind == STEPS) | (kind == PASS)
        self._clocks.grow(int(frames.entity.max()) + 1)
        np.fmax.at(self._clocks["time"], frames.entity[ended], frames.time[ended])
        unlabelled = np.flatnonzero((kind == STEPS) & (labels == NONE) & (frames.readings[:, self.variable] < 0))
        if len(unlabelled):
            yield from self._hold(self._rows_of(frames.take(unlabelled)))
        if kind[-1] == LATE and labels[-1] != NONE:
            yield from self._label(int(frames.entity[-1]), int(frames.step[-1]), int(frames.length[-1]), labels[-1])
        if kind[-1] == FORGET:
            self._remove(np.isin(self._column("entity"), gone := frames.entity[kind == FORGET]))
            self._clocks.clear(gone)
        if self._otherwise != NONE and (stage := np.fmax.reduce(self._stages(frames))) > self._stage:
            self._stage = stage
            yield from self._frames(self._remove(self._closed()), self._otherwise)

    def _stages(self, frames: Frames) -> np.ndarray:
        return np.where(frames.kind == STEPS, frames.time * STAGES // self._policy.label_window, -np.inf)

    def _closed(self) -> np.ndarray:
        entities = self._column("entity")
        self._clocks.grow(int(entities.max(initial=0)) + 1)
        return (entities != NONE) & (self._column("time") <= self._clocks["time"][entities] - self._policy.label_window)

    def _label(self, entity: int, start: int, length: int, state: int) -> Iterator[Frames]:
        """Steps that the label covers in part are cut, and the rest of them waits on."""
        first, end, found = self._column("step"), start + length, self._column("entity") == entity
        own = np.flatnonzero(found)
        still_open = self.sheet["time"][own] > self._clocks["time"][entity] - self._policy.label_window
        found[own] = still_open & (first[own] < end) & (first[own] + self.sheet["length"][own] > start)
        rows, never = self._remove(found), 2**62
        yield from self._frames(self._within(rows, start, end), state)
        for rest in (self._within(rows, -never, start), self._within(rows, end, never)):
            yield from self._hold(rest)

    def _within(self, rows: Rows, start: int, end: int) -> Rows:
        stop = rows["step"] + rows["length"]
        first, last = np.maximum(rows["step"], start), np.minimum(stop, end)
        time = rows["time"] - (stop - last) * (self._policy.step or 0)
        cut = rows | {"step": first, "length": last - first, "time": time}
        return {column: array[last > first] for column, array in cut.items()}

    def _hold(self, rows: Rows) -> Iterator[Frames]:
        """Steps that leave the ring early have their window closed early."""
        serials = self._serial + np.arange(len(rows["entity"]))
        self._serial, places = self._serial + len(serials), serials % self._room
        self.sheet.grow(min(self._serial, self._room))
        if self._otherwise != NONE:
            yield from self._frames(self._rows_at(places[self.sheet["entity"][places] != NONE]), self._otherwise)
        for column, array in (rows | {"serial": serials}).items():
            self.sheet[column][places] = array
        self.sheet.dirty[places] = True

    def _remove(self, which: np.ndarray) -> Rows:
        rows = self._rows_at(places := np.flatnonzero(which))
        self.sheet["entity"][places], self.sheet.dirty[places] = NONE, True
        return rows

    def _rows_at(self, places: np.ndarray) -> Rows:
        places = places[self.sheet["step"][places].argsort(kind="stable")]
        return {column: array[places] for column, array in self.sheet.columns.items()}

    def _column(self, name: str) -> np.ndarray:
        return self.sheet[name][: self.sheet.size]

    def _rows_of(self, frames: Frames) -> Rows:
        states = np.where(frames.labels == NONE, frames.readings, frames.labels)
        numbers, read = np.full((len(states), len(self._numbers)), np.nan), states[:, self._numbers] == SOFT
        if read.any():
            first = self._model.layout.state_start[self._numbers]
            numbers[read] = (frames.likelihood[:, first] - frames.likelihood[:, first + 1])[read]
        own = {"states": np.maximum(states[:, self._others], NONE), "numbers": numbers}
        return own | {column: getattr(frames, column) for column in _OF_FRAMES}

    def _frames(self, rows: Rows, state: int) -> Iterator[Frames]:
        """One, unless there are no rows."""
        model, count = self._model, len(rows["entity"])
        if not count:
            return
        frames = blank_frames(count, len(model.nodes), model.layout.state_start[-1])
        frames.kind[:], frames.labels[:, self.variable], frames.readings[:, self._others] = STEPS, state, rows["states"]
        frames.readings[:, self._numbers] = np.where(np.isnan(rows["numbers"]), NONE, SOFT)
        carriers = model.layout.state_start[self._numbers, None] + np.arange(len(CARRIER))
        frames.likelihood[:, carriers] = carried(rows["numbers"])
        yield frames._replace(**{column: rows[column] for column in _OF_FRAMES})


def backlogs_for(owner: str, model: Model, policy: Policy, families: Sequence[set[int]], saved: Saved) -> list[Backlog]:
    """One for each variable that may be labelled late and is in some of the families."""
    late = (*policy.beliefs, *policy.otherwise, *policy.backdated) if policy.enabled and policy.label_window else ()
    members = {variable: set().union(*(family for family in families if variable in family)) for variable in late}
    return [Backlog(owner, model, policy, variable, own, saved) for variable, own in members.items() if own]


def pieces(backlogs: Sequence[Backlog], frames: Frames) -> Iterator[tuple[Frames, int]]:
    """Views of the frames, each with NONE; and between them steps of the past, with the variable that they lacked."""
    count = len(frames.kind)
    cuts = np.flatnonzero(np.any([each.cuts(frames)[:-1] for each in backlogs], axis=0)) + 1 if backlogs else ()
    for start, end in pairwise([0, *cuts, count] if count else ()):
        yield (piece := frames.take(slice(start, end)) if end - start < count else frames), NONE
        for backlog in backlogs:
            yield from ((past, backlog.variable) for past in backlog.take(piece))
