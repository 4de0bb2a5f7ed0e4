"""Drives the core from a table: `learn`, which stores what it learns, and `replay`, which stores nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from agentd.agent.replay import Replay
from agentd.agentfile.reader import read_agent
from agentd.agentfile.spec import Spec
from agentd.errors import BadInput, Failure
from agentd.ingest.tables.ahead import ahead
from agentd.ingest.tables.fingerprints import learned_tables
from agentd.ingest.tables.table import Progress, Table
from agentd.service.report import Report
from agentd.service.scorecard import Scorecard
from agentd.service.sources import read_tables
from agentd.service.store import Locked, Store, read_state
from agentd.sheets import take_change

if TYPE_CHECKING:
    from agentd.service.cluster.tuition import StoppedCluster

MAX_EVENTS = 20


def read_believer(path: Path) -> Spec:
    spec = read_agent(path)
    if not spec.beliefs:
        raise BadInput(f"{path} names no beliefs; add a line such as beliefs: [{next(iter(spec.model.variables))}]")
    return spec


class Lesson:
    """Holds the state file's lock. What is learned, and the record of the tables it came from, is one commit."""

    def __init__(self, spec: Spec) -> None:
        if not spec.learning.enabled:
            raise BadInput(f"{spec.path} has learning.enabled: false, so nothing would be learned")
        self._spec = spec

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._store: Store | StoppedCluster = stack.enter_context(_store_of(self._spec))
            except Locked as error:
                raise Locked(f"{error}, or send it the rows with agentd replay --publish") from None
            saved = self._store.load()
            self._core = Replay(self._spec, saved)
            self._core.learner.do_without_late_labels()
            self._core.learner.do_without_scores()
            self.notes = self._core.learner.notes
            self.tables = learned_tables(saved if self._has_learned() else {})
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def learn(self, table: Table, progress: Progress) -> list[dict[str, Any]]:
        """Returns the first events: drift, and bias in the labels."""
        events: list[dict[str, Any]] = []
        if table.rows:
            for frames in ahead(self._core.frames_of(table.observations(progress))):
                self._core.learn(frames)
                _collect(events, self._core)
            self._core.finish()
            _collect(events, self._core)
            self._store.commit(take_change([*self._core.learner.sheets(), self.tables]))
        return events

    def _has_learned(self) -> bool:
        """False after a reset, when the same tables may be learned anew."""
        return any(self._core.learner.cases(variable)[0].any() for variable in range(len(self._spec.model.nodes)))


def _store_of(spec: Spec) -> "AbstractContextManager[Store | StoppedCluster]":
    if spec.cluster:
        from agentd.service.cluster.tuition import StoppedCluster

        return StoppedCluster(spec)
    return Store(spec.state)


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise BadInput(f"{path} is already in use by this command; write to another file")
        taken.add(path.resolve())


def replay(
    spec: Spec, table: Table, progress: Progress, frozen: bool, out: Path | None, page: Path | None
) -> dict[str, Any]:
    """The `scores`; and if there are any, the first `events` and the number of rows with `impossible` evidence."""
    core = Replay(spec, read_tables(spec) if spec.cluster else read_state(spec.state), frozen)
    core.learner.do_without_late_labels()
    core.end_stored_steps()
    scorecard, report = Scorecard(spec), Report(spec)
    events: list[dict[str, Any]] = []
    with _writing(page) as drawn:
        with _writing(out) as lines:
            for observations in table.observations(progress):
                beliefs = core.replay(observations, variance=bool(out or page))
                scorecard.add(beliefs)
                _collect(events, core)
                if lines:
                    lines.writelines(payload + b"\n" for _, payload in beliefs.encoded())
                if drawn:
                    report.add(beliefs)
        if drawn:
            drawn.write(report.page(scorecard.scores()).encode())
    notable = {"events": events, "impossible": scorecard.impossible}
    return {"scores": scorecard.scores()} | {key: value for key, value in notable.items() if value}


def _collect(events: list[dict[str, Any]], core: Replay) -> None:
    events += core.learner.take_events()[: MAX_EVENTS - len(events)]


@contextmanager
def _writing(path: Path | None) -> Iterator[IO[bytes] | None]:
    try:
        file = path.open("wb") if path else None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    try:
        with file or ExitStack():
            yield file
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
