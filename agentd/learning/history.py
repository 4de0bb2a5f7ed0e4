"""Each entity's past cases, for labels that come late.

A *stretch* is consecutive steps with the same case, so only changes take room. An entity's stretches form a list in
order of time. All lists share one ring of fixed size, in which a new stretch takes the place of the oldest.
"""

from typing import NamedTuple

import numpy as np

from agentd.kernel import subkernel
from agentd.learning.records import record
from agentd.model.variable import NONE

NO_STRETCH = 0  # place 0 holds none: its `next` is the place last taken, and its `length` the number ever taken

ENTITY = record(
    step="i8",  # the next that will end
    time="f8",  # at which the last ended
    digest="i8",  # of its last case, if that was partly observed,
    mass="f8",  # and the weight of the run of such cases
    readings="i8",  # a digest of its last readings
    pattern="i8",  # those of its last step, as a stratum
    labelled="i8",  # whether its last step had a label
    closed="i8",  # steps before this are past the label window, and have been given `otherwise`
    newest="i8",  # places of its stretches
    closing="i8",  # the first that may have a step not yet closed
)
STRETCH = record(
    step="i8",
    length="i8",
    time="f8",  # at which its last step ended
    entity="i8",
    previous="i8",
    next="i8",
    live="i8",
)


class History(NamedTuple):
    entities: np.ndarray  # ENTITY
    runs: np.ndarray  # RUN (entities, variables)
    entities_dirty: np.ndarray
    runs_dirty: np.ndarray  # (entities, variables)

    stretches: np.ndarray  # STRETCH; just the one place where no history is kept
    readings: np.ndarray  # int16 (stretches, variables)
    cases: np.ndarray  # the same, overlaid by the labels
    weights: np.ndarray  # WEIGHT (stretches, watched + 1)
    dirty: np.ndarray


@subkernel()
def place_after(history: History, place: int) -> int:
    return place + 1 if place + 1 < len(history.stretches) else 1


@subkernel()
def end_of(history: History, place: int) -> int:
    return history.stretches[place].step + history.stretches[place].length


@subkernel()
def adjoin(history: History, earlier: int, later: int) -> bool:
    return earlier != NO_STRETCH and later != NO_STRETCH and end_of(history, earlier) == history.stretches[later].step


@subkernel(forceinline=False)
def append(
    history: History, row: int, step: int, length: int, time: float, readings: np.ndarray, case: np.ndarray,
    weights: np.ndarray, may_join: bool,
) -> None:  # fmt: skip
    """Add an entity's newest steps. The next place must be free. Of a soft reading nothing is kept."""
    place = place_after(history, history.stretches[NO_STRETCH].next)
    newest, stretch = history.entities[row].newest, history.stretches[place]
    stretch.step, stretch.length, stretch.time = step, length, time
    for variable in range(len(case)):
        history.readings[place, variable] = max(readings[variable], NONE)
        history.cases[place, variable] = max(case[variable], NONE)
    for position in range(len(weights)):
        history.weights[place, position] = weights[position]
    history.dirty[place] = True
    if may_join and _continues(history, newest, place):
        history.stretches[newest].length += length
        history.stretches[newest].time = time
        history.dirty[newest] = True
    else:
        _link(history, row, newest, place)


@subkernel(forceinline=False)
def split(history: History, place: int, step: int, seconds: float) -> int:
    """Move the steps from `step` on, of `seconds` each, to a stretch of their own at the next place, which is free."""
    later = place_after(history, history.stretches[NO_STRETCH].next)
    first, second = history.stretches[place], history.stretches[later]
    second.step, second.length, second.time = step, end_of(history, place) - step, first.time
    first.length, first.time = step - first.step, first.time - second.length * seconds
    for variable in range(history.cases.shape[1]):
        history.readings[later, variable] = history.readings[place, variable]
        history.cases[later, variable] = history.cases[place, variable]
    for position in range(history.weights.shape[1]):
        history.weights[later, position] = history.weights[place, position]
    _link(history, first.entity, place, later)
    return later


@subkernel(forceinline=False)
def join_previous(history: History, place: int) -> None:
    """Let the stretch before take this one in, if they now have the same case."""
    stretch = history.stretches[place]
    previous = stretch.previous
    if not _continues(history, previous, place):
        return
    earlier, entity = history.stretches[previous], history.entities[stretch.entity]
    earlier.length, earlier.time, earlier.next = earlier.length + stretch.length, stretch.time, stretch.next
    if stretch.next == NO_STRETCH:
        entity.newest = previous
    else:
        history.stretches[stretch.next].previous = previous
    if entity.closing == place:
        entity.closing = previous
    stretch.live = False
    history.dirty[place] = history.dirty[previous] = history.dirty[stretch.next] = True
    history.entities_dirty[stretch.entity] = True


@subkernel(forceinline=False)
def drop_through(history: History, place: int) -> None:
    """Drop a stretch, and all that its entity has before it."""
    stretch = history.stretches[place]
    entity, after = history.entities[stretch.entity], stretch.next
    history.entities_dirty[stretch.entity] = history.dirty[after] = True
    if after == NO_STRETCH:
        entity.newest = NO_STRETCH
    else:
        history.stretches[after].previous = NO_STRETCH
    while place != NO_STRETCH:
        if entity.closing == place:
            entity.closing = after
        history.stretches[place].live, history.dirty[place] = False, True
        place = history.stretches[place].previous


@subkernel(forceinline=False)
def _link(history: History, row: int, previous: int, place: int) -> None:
    """Take the next place, for a stretch that follows `previous`."""
    ring, stretch, entity = history.stretches[NO_STRETCH], history.stretches[place], history.entities[row]
    ring.next, ring.length = place, ring.length + 1
    stretch.entity, stretch.live, stretch.previous, stretch.next = row, True, previous, NO_STRETCH
    if previous != NO_STRETCH:
        stretch.next, history.stretches[previous].next = history.stretches[previous].next, place
    if stretch.next == NO_STRETCH:
        entity.newest = place
    else:
        history.stretches[stretch.next].previous = place
    if entity.closing == NO_STRETCH:
        entity.closing = place
    history.dirty[NO_STRETCH] = history.dirty[place] = history.dirty[previous] = history.dirty[stretch.next] = True
    history.entities_dirty[row] = True


@subkernel(forceinline=False)
def _continues(history: History, earlier: int, later: int) -> bool:
    same = adjoin(history, earlier, later)
    for variable in range(history.cases.shape[1]):
        same &= history.cases[earlier, variable] == history.cases[later, variable]
        same &= history.readings[earlier, variable] == history.readings[later, variable]
    for position in range(history.weights.shape[1]):
        one, other = history.weights[earlier, position], history.weights[later, position]
        same &= one.own == other.own and one.children == other.children
        same &= one.band == other.band and one.unscored == other.unscored
    return same
