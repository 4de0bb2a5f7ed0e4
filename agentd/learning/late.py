"""Labels for steps that have ended, and `otherwise` for those that never get one.

The runs that a label touches are taken out of the counts, and put back as they now are. So the counts end as if the
label had come in time, a correction replaces what it corrects, and a repeat changes nothing.
"""

import math

from agentd.kernel import int64, subkernel
from agentd.learning.counts import is_learning
from agentd.learning.desk import PLANNED, Desk, case_weight, learn_partial, predict
from agentd.learning.fading import freshness
from agentd.learning.history import NO_STRETCH, adjoin, drop_through, end_of, join_previous, place_after, split
from agentd.learning.moments import choose_partial
from agentd.learning.recount import recount_families
from agentd.learning.scores import score
from agentd.learning.selection import correct, make_sure
from agentd.learning.weighing import judge, weigh_label
from agentd.model.variable import NONE

STAGES = 256  # the window closes on this many parts of its length, one at a time
SPARE = 3  # places kept free: for a new stretch, and a cut at each end of a label


@subkernel(forceinline=False)
def label_late(desk: Desk, row: int, variable: int, state: int, start: int, end: int, chance: float) -> None:
    """Label an entity's steps from `start` up to `end`, as far as they lie within the window."""
    history, pace = desk.history, desk.counts.pace[0]
    make_room(desk)
    if pace.step:
        start = max(start, history.entities[row].step - int(min(math.ceil(pace.window / pace.step), 2.0**60)))
    place = history.entities[row].newest
    while place != NO_STRETCH and history.stretches[place].step > start and history.stretches[place].previous:
        place = history.stretches[place].previous
    _relabel(desk, place, variable, state, start, end, chance, False)


@subkernel(forceinline=False)
def close_window(desk: Desk, row: int) -> None:
    """Give `otherwise` to an entity's steps that no label can reach any more."""
    history, pace = desk.history, desk.counts.pace[0]
    entity = history.entities[row]
    if pace.step:
        window = int(min(math.ceil(pace.window / pace.step), 2.0**60))
        stage = max(window // STAGES, 1)
        end = (entity.step - window) // stage * stage
    else:
        end, place = entity.closed, entity.closing
        while place != NO_STRETCH and history.stretches[place].time <= entity.time - pace.window:
            end, place = end_of(history, place), history.stretches[place].next
    if end > entity.closed:
        make_room(desk)
        _close(desk, row, end)


@subkernel(forceinline=False)
def make_room(desk: Desk) -> None:
    """Free the next places of the ring. Steps that leave it early have their window closed early."""
    history = desk.history
    place = history.stretches[NO_STRETCH].next
    for _ in range(SPARE):
        place = place_after(history, place)
        if history.stretches[place].live:
            _close(desk, history.stretches[place].entity, end_of(history, place))
        if history.stretches[place].live:
            drop_through(history, place)


@subkernel(forceinline=False)
def _close(desk: Desk, row: int, end: int) -> None:
    history, entity = desk.history, desk.history.entities[row]
    if end <= entity.closed:
        return
    for watched in desk.selection.watched:
        if watched.otherwise == NONE:
            continue
        place = entity.closing
        while place != NO_STRETCH and history.stretches[place].step < end:
            stretch, state = history.stretches[place], int64(history.cases[place, watched.variable])
            steps = min(end, end_of(history, place)) - max(entity.closed, stretch.step)
            if steps > 0 and is_learning(desk.counts, watched.variable):
                faded = steps * freshness(desk.counts, stretch.time)
                new, sparse = (faded, 0.0) if state == NONE else (0.0, faded)
                make_sure(desk.selection, watched, watched.otherwise if state == NONE else state, new, sparse)
            place = stretch.next
        for variable in (watched.variable, desk.counts.families[watched.variable].before):
            if variable != NONE:
                _relabel(desk, entity.closing, variable, watched.otherwise, entity.closed, end, math.nan, True)
        judge(desk.counts, desk.selection, watched, entity.time)
    entity.closed, history.entities_dirty[row] = end, True
    while entity.closing and history.stretches[entity.closing].next and end_of(history, entity.closing) <= end:
        entity.closing = history.stretches[entity.closing].next


@subkernel(forceinline=False)
def _relabel(
    desk: Desk, place: int, variable: int, state: int, start: int, end: int, chance: float, closing: bool
) -> None:
    """Label steps in the stretches from `place` on. Closing the window fills gaps only."""
    counts, history = desk.counts, desk.history
    first = last = NO_STRETCH
    while place != NO_STRETCH and history.stretches[place].step < end and start < end:
        if end_of(history, place) > start and _changes(history.cases[place, variable], state, closing):
            first, last = place if first == NO_STRETCH else first, place
        place = history.stretches[place].next
    if first == NO_STRETCH:
        return
    if end_of(history, last) > end:
        split(history, last, end, counts.pace[0].step)
    if history.stretches[first].step < start:
        cut = split(history, first, start, counts.pace[0].step)
        first, last = cut, cut if last == first else last
    after = history.stretches[last].next

    place, previous = first, history.stretches[first].previous
    episodes = 0.0 if adjoin(history, previous, first) and history.cases[previous, variable] == state else 1.0
    while place != after:
        if _changes(history.cases[place, variable], state, closing):
            _take_in(desk, place, variable, state, episodes, chance, closing)
        place, episodes = history.stretches[place].next, 0.0
    recount_families(desk, variable, first, last, -1.0, closing)
    place = first
    while place != after:
        if _changes(history.cases[place, variable], state, closing):
            history.cases[place, variable], history.dirty[place] = state, True
        place = history.stretches[place].next
    recount_families(desk, variable, first, last, 1.0, closing)

    place = last if after == NO_STRETCH else after
    before = history.stretches[first].previous
    while place != before and counts.pace[0].step:
        previous = history.stretches[place].previous
        join_previous(history, place)
        place = previous


@subkernel()
def _changes(old: int, state: int, closing: bool) -> bool:
    return old == NONE or (old != state and not closing)


@subkernel(forceinline=False)
def _take_in(desk: Desk, place: int, variable: int, state: int, episodes: float, chance: float, closing: bool) -> None:
    """Score a stretch's new label, weigh it, and match the partly observed families that it lets learn."""
    counts, history, scratch = desk.counts, desk.history, desk.scratch
    stretch, readings, family = history.stretches[place], history.readings[place], counts.families[variable]
    old, scale, no_likelihood = int64(history.cases[place, variable]), freshness(counts, stretch.time), scratch.p[:0]
    if family.watched != NONE and readings[variable] == NONE:
        watched, steps = desk.selection.watched[family.watched], scale * stretch.length
        weight = history.weights[place, family.watched]
        if old == NONE and watched.column != NONE and not weight.unscored and predict(desk, readings, no_likelihood):
            score(desk.scores[family.watched], scratch.p, watched.column, family.size, state, float(stretch.length))
            desk.scores_dirty[family.watched] = True
        weighs = is_learning(counts, variable) and not closing
        if weighs and old != NONE:
            correct(desk.selection, watched, old, state, steps)
            judge(counts, desk.selection, watched, stretch.time)
        elif weighs:
            weigh_label(
                counts, desk.selection, watched, readings, weight.band, state, steps, episodes, chance,
                stretch.time, True, weight,
            )  # fmt: skip
    if old != NONE or desk.plans[0].matcher != PLANNED:
        return
    choose_partial(counts, desk.members, history.cases[place], scratch.chosen[1])
    for other in range(len(scratch.case)):
        scratch.case[other] = state if other == variable else history.cases[place, other]
    if choose_partial(counts, desk.members, scratch.case, scratch.chosen[0]):
        for other in range(len(scratch.case)):
            scratch.chosen[0, other] &= not scratch.chosen[1, other]
        mass = case_weight(history.weights[place]) * stretch.length
        learn_partial(counts, desk.matcher, scratch, no_likelihood, scale, mass, 0.0)
