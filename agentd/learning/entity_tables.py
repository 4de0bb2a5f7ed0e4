"""The tables as one entity at a time sees them: the fleet's, but for its own rows of the `per_entity` variables."""

from collections.abc import Callable, Iterable

import numpy as np

from agentd.inference.posteriors import Posteriors
from agentd.learning.counts import Counts
from agentd.learning.entity_table import OWN, EntityTable
from agentd.learning.frames import BELIEVE, CASE, STEPS, Frames
from agentd.learning.policy import Policy
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from agentd.sheets import Saved, Sheet


class EntityTables:
    """`parameters` are those of the entity last passed to `select`. Beliefs and decisions are made from them."""

    def __init__(self, model: Model, policy: Policy, shared: Parameters, counts: Counts, saved: Saved) -> None:
        self._model, self._shared, self._counts = model, shared, counts
        self.tables = {each: EntityTable(model, each, policy, saved) for each in model.per_entity}
        self.parameters = Parameters.prior(model)
        self.name_of: Callable[[int], str] = str  # the entity in a frame's row; the core sets it before each run
        self._copied = -1  # the stamp of the fleet's tables when they were last copied

    @property
    def sheets(self) -> list[Sheet]:
        return [sheet for table in self.tables.values() for sheet in (table.sheet, table.backup)]

    @property
    def names(self) -> list[str]:
        """The entities that have learned something."""
        return list(dict.fromkeys(name for table in self.tables.values() for name in table.names))

    def select(self, name: str | None) -> None:
        """None selects the fleet's own tables."""
        shared, own = self._shared, self.parameters
        if name is None or shared.stamp[-1] != self._copied:
            own.theta[:], own.total[:] = shared.theta, shared.total
            own.touch((shared.stamp[:-1] > self._copied).nonzero()[0])
            self._copied = int(shared.stamp[-1])
        for variable, table in self.tables.items():
            if name is not None:
                table.derive(name, shared, own)
            own.touch(variable)

    def copy_for(self, name: str) -> Parameters:
        self.select(name)
        return Parameters(*(array.copy() for array in self.parameters))

    def cases(self, variable: int, name: str) -> tuple[np.ndarray, np.ndarray]:
        """As `Learner.cases`, for one entity."""
        self.select(name)
        return self.tables[variable].steps(name).sum(axis=1), self.tables[variable].effective.copy()

    def run(self, frames: Frames, out: Posteriors, take: Callable[[Frames, Posteriors], None]) -> None:
        """Hand the frames to `take` one by one, each under its entity's tables, and count the steps."""
        answered, counts = 0, self._counts
        learns = counts.families["learns"] & (counts.tables["paused"] == 0) & ~counts.pace["frozen"][0]
        learning = [table for variable, table in self.tables.items() if learns[variable]]
        columns = frames.kind.tolist(), frames.entity.tolist(), frames.time.tolist()
        for at, (kind, row, time) in enumerate(zip(*columns, strict=True)):
            frame = Frames(*[column[at : at + 1] for column in frames])
            name = None if kind == CASE or row < 0 else self.name_of(row)
            for table in learning:
                table.fade(time)
            self.select(name)
            take(frame, Posteriors(*[column[answered:] for column in out]))
            answered += kind == BELIEVE
            for table in learning if kind == STEPS else ():
                table.count(self.name_of(row), frame)

    def notes(self, saved: Saved) -> list[str]:
        """What is kept aside because it does not fit."""
        in_use = {sheet.name for sheet in self.sheets}
        return [
            f"each entity's own table of {sheet.layout} is kept aside, because its family has changed; "
            "undo that to get them back"
            for name, sheet in saved.items()
            if name.startswith(OWN) and name not in in_use and sheet["steps"][: sheet.size].any()
        ]

    def forget(self, names: list[str]) -> None:
        for table in self.tables.values():
            table.forget(names)

    def reset(self, variables: Iterable[int]) -> None:
        for variable in self.tables.keys() & set(variables):
            self.tables[variable].reset()

    def undo_reset(self, variables: Iterable[int]) -> None:
        for variable in self.tables.keys() & set(variables):
            self.tables[variable].undo_reset()
