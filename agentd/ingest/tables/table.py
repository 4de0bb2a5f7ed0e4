"""Files as one stream of observations in time order. Every row is checked before the first is given out."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from agentd.agent.observations import INDEPENDENT, Observations
from agentd.agentfile.spec import Spec
from agentd.errors import BadInput, TooLarge
from agentd.ingest.tables.ahead import ahead
from agentd.ingest.tables.columns import expected_names, time_cells
from agentd.ingest.tables.files import TableFile
from agentd.ingest.tables.fingerprints import Fingerprint, name_hashes
from agentd.ingest.tables.options import Options, Rejections
from agentd.ingest.tables.rows import ABSENT, NO_TIME, Rows, record_type
from agentd.ingest.tables.spool import Spool
from agentd.model.gaussian import CARRIER, carried
from agentd.model.variable import NONE, SOFT
from agentd.sheets import Sheet

BATCH_CELLS = 2**18  # rows times the model's variables

Progress = Callable[[float, float | None], None]  # the work done, and the total


class Table:
    """A context manager: `read`, and then take the `observations`."""

    def __init__(self, paths: Sequence[Path], spec: Spec, options: Options) -> None:
        self._spec = spec
        names = expected_names(spec.model.variables, options)
        self._files = [Rows(TableFile(path, names, options.encoding), spec, options, self._times) for path in paths]
        self.variables = sorted({spec.model.index[name] for rows in self._files for name in rows.columns})
        self._nodes = [spec.model.nodes[variable] for variable in self.variables]
        self._spool = Spool(record_type(self._nodes))
        self._entities: dict[str, int] = {}
        self._entity_hashes = name_hashes([])
        self._repeats: list[range] = []  # of `row`
        self.rejections = Rejections()
        self.repeated: list[tuple[Path, int]] = []  # rows of a file that are left out, having been learned before

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    @property
    def rows(self) -> int:
        return self._spool.size - sum(map(len, self._repeats))

    @property
    def timed(self) -> bool:
        return any(rows.time for rows in self._files)

    @property
    def unused(self) -> list[str]:
        """Columns that feed nothing."""
        return list(dict.fromkeys(name for rows in self._files for name in rows.unused))

    def read(self, progress: Progress = lambda *_: None, learned: Sheet | None = None) -> None:
        """With `learned`, rows that it has are left out, and the files are added to it."""
        before, total = 0, sum(rows.file.size for rows in self._files)
        for rows in self._files:
            first, path = self._spool.size, rows.file.path
            fingerprint = Fingerprint(path, learned, self._nodes) if learned else None
            for records, done in rows.records(self._nodes, self._entities, self.rejections):
                if len(self._entities) > self._spec.limits.entities:
                    raise TooLarge(f"{path} has more than {self._spec.limits.entities} entities; raise limits.entities")
                records["row"] = np.arange(len(records)) + self._spool.size
                self._spool.add(records)
                if fingerprint:
                    new = name_hashes(list(self._entities)[len(self._entity_hashes) :])
                    self._entity_hashes = np.concatenate((self._entity_hashes, new))
                    fingerprint.add(records, self._entity_hashes)
                progress(before + done, total)
            before += rows.file.size
            if fingerprint and (repeated := fingerprint.finish()):
                self._repeats.append(range(first, first + repeated))
                self.repeated.append((path, repeated))
        if not self._spool.size:
            where = ", ".join(str(rows.file.path) for rows in self._files[:3])
            raise BadInput("\n  ".join([f"{where} has no row that can be used", *self.rejections.first]))

    def keep_repeats(self) -> None:
        self._repeats, self.repeated = [], []

    def observations(self, progress: Progress = lambda *_: None) -> Iterator[Observations]:
        done = 0
        for observations in ahead(self._observations()):
            progress(done, self.rows)
            yield observations
            done += len(observations.time)

    def _observations(self) -> Iterator[Observations]:
        names, step = np.array(list(self._entities), object), max(BATCH_CELLS // len(self._spec.model.nodes), 64)
        for records in self._spool.merged():
            for repeat in self._repeats:
                records = records[(records["row"] < repeat.start) | (records["row"] >= repeat.stop)]
            for start in range(0, len(records), step):
                yield self._observed(records[start : start + step], names)

    def _observed(self, records: np.ndarray, names: np.ndarray) -> Observations:
        rows, state, untimed = len(records), records["state"], records["time"] == NO_TIME
        label = np.isin(self.variables, _labelled(self._spec))
        number = np.full(state.shape, np.nan)
        number[:, [node.measured for node in self._nodes]] = records["number"]
        likelihood = np.zeros(0)
        if self._spec.model.gaussians:
            likelihood = carried(number[soft := state == SOFT]).ravel()
            number[soft] = np.arange(0, len(likelihood), len(CARRIER))
        # An empty cell withdraws a reading. Under a label it says only that the row has none.
        given = (state != ABSENT) & ~((state == NONE) & (label | untimed[:, None]))
        pick = slice(None) if given.all() else given.ravel()
        start = np.arange(rows + 1) * len(label) if given.all() else np.concatenate(([0], given.sum(axis=1).cumsum()))
        present = np.bincount(records["entity"]) > 0
        entity = (present.cumsum() - 1).take(records["entity"])
        return Observations(
            names=names[: len(present)][present].tolist(), ids=[], entity=entity.astype(np.int32),
            time=np.where(untimed, np.nan, records["time"]), flags=untimed * np.uint8(INDEPENDENT),
            digest=np.zeros(rows, np.int64), start=start,
            variable=np.tile(np.array(self.variables, np.int32), rows)[pick], input=np.full(start[-1], -1, np.int32),
            state=state.flatten()[pick], number=number.ravel()[pick], label=np.tile(label, rows)[pick],
            since=np.full(start[-1], np.nan), likelihood=likelihood,
        )  # fmt: skip

    def _times(self) -> Iterator[pl.Series]:
        return (time_cells(chunk, rows.time) for rows in self._files if rows.time for chunk in rows.file.chunks())


def _labelled(spec: Spec) -> list[int]:
    """The variables whose columns are labels: those with beliefs, and those that have no input but labels."""
    readings = {input.variable for input in spec.inputs if not input.label}
    return [*spec.beliefs, *(input.variable for input in spec.inputs if input.variable not in readings)]
