"""Taking the runs around some past steps out of the counts, and putting them back."""

from typing import Any

import numpy as np

from agentd.kernel import subkernel
from agentd.learning.counts import Counts, combination_of, is_learning
from agentd.learning.desk import Desk
from agentd.learning.drift import LEEWAY, watch, widen
from agentd.learning.effective import derive_table
from agentd.learning.history import History, adjoin, end_of
from agentd.learning.runs import count_aged_steps, digest_of, floor_counts, outlasts_gap
from agentd.learning.selection import family_weight
from agentd.model.variable import NONE

REACH = 512  # stretches to either side, in which a run is followed


@subkernel(forceinline=False)
def recount_families(desk: Desk, variable: int, first: int, last: int, sign: float, closing: bool) -> None:
    """Take out, or put back, the stretches' runs in each family that has the variable."""
    counts = desk.counts
    for child in range(len(counts.families)):
        family, member = counts.families[child], child == variable
        for position in range(family.first_parent, family.end_parent):
            member = member or counts.parents[position].variable == variable
        if member and is_learning(counts, child):
            tested = sign > 0 and not (closing and child == variable)  # `otherwise` alone would look like drift
            _recount(counts, desk.history, child, first, last, sign, tested, desk.scratch.runs[0])


@subkernel(forceinline=False)
def _recount(
    counts: Counts, history: History, variable: int, first: int, last: int, sign: float, tested: bool, run: Any
) -> None:
    """What a step adds depends only on those before it. So the stretches before `first` stay in, and give the run."""
    size, drifted, scale = counts.families[variable].size, NONE, 0.0
    end = _reach(counts, history, variable, last, True)
    if sign < 0 and not _has_cell(counts, history, variable, first, end):
        return
    place = _reach(counts, history, variable, first, False)
    run.cell, run.mass, run_time, inside = NONE, 0.0, history.stretches[place].time, False
    run.leeway = LEEWAY
    while True:
        stretch, cell = history.stretches[place], _cell_of(counts, history, variable, place)
        if place == first:
            inside, scale = True, sign
        if not adjoin(history, stretch.previous, place):
            run.cell = NONE
        if cell == NONE and run.cell != NONE:
            kept = outlasts_gap(counts, variable, run.cell, history.cases[place], _is_steady(history, place))
            run.cell = run.cell if kept else NONE
        if cell != NONE:
            weight, _, suspect = family_weight(counts, history.weights[place], variable)
            if (
                tested
                and inside
                and not suspect
                and watch(
                    counts, variable, cell // size, cell % size, run, stretch.entity, stretch.step, stretch.length
                )
            ):
                drifted = counts.keys[counts.families[variable].first_key + cell // size].serves
            count_aged_steps(
                counts, variable, cell // size, cell % size, run, stretch.step, stretch.length, weight, scale,
                stretch.time, run_time,
            )  # fmt: skip
        inside, run_time = inside and place != last, stretch.time
        if place == end:
            break
        place = stretch.next
    if sign < 0:
        return
    if end_of(history, end) == history.entities[stretch.entity].step:
        history.runs[stretch.entity, variable] = run
        history.entities_dirty[stretch.entity] = history.runs_dirty[stretch.entity, variable] = True
    floor_counts(counts, variable)
    derive_table(counts, variable)
    if drifted != NONE:
        widen(counts, variable, drifted, stretch.time)
        derive_table(counts, variable)


@subkernel()
def _has_cell(counts: Counts, history: History, variable: int, place: int, last: int) -> bool:
    while place != last and _cell_of(counts, history, variable, place) == NONE:
        place = history.stretches[place].next
    return _cell_of(counts, history, variable, place) != NONE


@subkernel(forceinline=False)
def _reach(counts: Counts, history: History, variable: int, place: int, forward: bool) -> int:
    """The farthest stretch that may share one of the family's runs with this one, whatever its labels become."""
    cell = state = NONE
    for _ in range(REACH):
        beside = history.stretches[place].next if forward else history.stretches[place].previous
        if not (adjoin(history, place, beside) if forward else adjoin(history, beside, place)):
            break
        case, found = history.cases[beside], _cell_of(counts, history, variable, beside)
        if (found != NONE and NONE != cell != found) or (case[variable] != NONE and NONE != state != case[variable]):
            break
        if not _sees_family(counts, variable, case) and not _is_steady(history, beside):
            break
        place, cell, state = beside, max(cell, found), max(state, case[variable])
    return place


@subkernel()
def _sees_family(counts: Counts, variable: int, case: np.ndarray) -> bool:
    family, seen = counts.families[variable], case[variable] != NONE
    for parent in counts.parents[family.first_parent : family.end_parent]:
        seen = seen or case[parent.variable] != NONE
    return seen


@subkernel(forceinline=False)
def _is_steady(history: History, place: int) -> bool:
    return digest_of(history.readings[place]) == digest_of(history.readings[history.stretches[place].previous])


@subkernel(forceinline=False)
def _cell_of(counts: Counts, history: History, variable: int, place: int) -> int:
    combination = combination_of(counts, variable, history.cases[place])
    return (
        NONE if combination == NONE else combination * counts.families[variable].size + history.cases[place, variable]
    )
