"""Kernels for `per_entity`: how alike the entities are, and so what the fleet's row is worth to one of them.

An entity's row is Dirichlet(κ φ + n / d): φ is the fleet's row, n its own steps by state, and d the steps that are
worth one case. κ and d are estimated for each row from sums over the entities, by an analysis of variance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.ageing import compiled_clock_at, step_weights
from agentd.learning.counts import TINY
from agentd.learning.frames import STEPS, Frames, state_in
from agentd.learning.policy import EPOCHS
from agentd.learning.records import record
from agentd.model.variable import NONE

UNLIKENESS, UNLIKENESS_ENTITIES = 0.25, 2.0  # the prior of 1 / (κ + 1), and the entities that it is worth
PAIRS, SWITCHES = 0, 1
PRESENT, PAST = 0, 1
NEW, NOBODY = -1, -2  # in place of a place: an entity that has none yet, and the fleet itself

SUMS = record(
    entities="f8",  # E, each counting for at most its steps
    steps="f8",  # N
    squares="f8",  # Σ n²
    purity="f8",  # Σ_entities Σ_x n_x² / n
    pairs="f8",  # steps that directly follow another of the same entity and row
    switches="f8",  # those of them in another state
)


class Fleet(NamedTuple):
    """Of one variable."""

    members: np.ndarray  # its parents, and then itself
    strides: np.ndarray  # of the members in `row_of`
    row_of: np.ndarray  # NONE where the row is fixed
    sums: np.ndarray  # SUMS, by row
    totals: np.ndarray  # (rows, states): N_x
    sums_elsewhere: np.ndarray  # the part of those two from entities that other learners hold
    totals_elsewhere: np.ndarray
    clock: np.ndarray  # (1,): the time to which all entities have faded
    step: float  # seconds
    epoch: float  # the seconds between two fadings; 0 for none


class Entities(NamedTuple):
    """By place."""

    steps: np.ndarray  # (places, rows, states)
    links: np.ndarray  # (places, rows, PAIRS or SWITCHES)
    last: np.ndarray  # (places, PRESENT or PAST, 3): the row and state of its last such step, and the step after
    clock: np.ndarray  # the time to which it has faded; 0 for none
    dirty: np.ndarray


class Errand(NamedTuple):
    """What is to be done with the steps among some frames."""

    sign: float  # 1 to count them, −1 to take them out, 0 for neither
    tense: int  # PRESENT or PAST
    receipts: np.ndarray  # by frame, or no rows
    column: int  # the variable's own in those


@subkernel()
def _add_entity(fleet: Fleet, row: int, steps: np.ndarray, links: np.ndarray, sign: float) -> None:
    """Add an entity's part of a row to the sums, or with a sign of −1 take it out."""
    sums, n, squares = fleet.sums[row], 0.0, 0.0
    for state in range(steps.shape[1]):
        n += steps[row, state]
        squares += steps[row, state] ** 2
        fleet.totals[row, state] += sign * steps[row, state]
    sums.entities += sign * min(n, 1.0)
    sums.steps += sign * n
    sums.squares += sign * n * n
    sums.purity += sign * squares / max(n, TINY)
    sums.pairs += sign * links[row, PAIRS]
    sums.switches += sign * links[row, SWITCHES]


@kernel(_nrt=False)
def add_entities(fleet: Fleet, steps: np.ndarray, links: np.ndarray, sign: float) -> None:
    for entity in range(len(steps)):
        for row in range(len(fleet.sums)):
            _add_entity(fleet, row, steps[entity], links[entity], sign)


@kernel(_nrt=False)
def sum_afresh(fleet: Fleet, entities: Entities) -> None:
    for row in range(len(fleet.sums)):
        fleet.sums[row] = fleet.sums_elsewhere[row]
        for state in range(fleet.totals.shape[1]):
            fleet.totals[row, state] = fleet.totals_elsewhere[row, state]
    add_entities(fleet, entities.steps, entities.links, 1.0)


@subkernel()
def _fade(fleet: Fleet, entities: Entities, clock: float) -> None:
    factor = 2 ** ((fleet.clock[0] - clock) / (fleet.epoch * EPOCHS)) if fleet.clock[0] else 1.0
    for place in range(len(entities.steps)):
        for row in range(len(fleet.sums)):
            for state in range(fleet.totals.shape[1]):
                entities.steps[place, row, state] *= factor
            for link in (PAIRS, SWITCHES):
                entities.links[place, row, link] *= factor
        entities.clock[place], entities.dirty[place] = clock, True
    fleet.clock[0] = clock
    sum_afresh(fleet, entities)


@kernel(_nrt=False)
def take_frames(
    fleet: Fleet, entities: Entities, frames: Frames, places: np.ndarray, errand: Errand,
    unlikeness: np.ndarray, cases: np.ndarray, first_row: int, first_cell: int,
) -> None:  # fmt: skip
    """For each frame fade to its time, write r by row and n / d by cell, and then count its steps.

    `places` is by frame. Both arrays start at 0, and stay so for NOBODY.
    """
    size = fleet.totals.shape[1]
    for frame in range(len(places)):
        place = places[frame]
        if errand.sign and fleet.epoch and compiled_clock_at(frames.time[frame], fleet.epoch) > fleet.clock[0]:
            _fade(fleet, entities, compiled_clock_at(frames.time[frame], fleet.epoch))
        for row in range(len(fleet.sums) if place != NOBODY else 0):
            d, n = _dependence(fleet.sums[row]), 0.0
            unlikeness[frame, first_row + row] = _unlikeness(fleet.sums[row], fleet.totals[row], d)
            for state in range(size if place != NEW else 0):
                n += entities.steps[place, row, state]
            for state in range(size if n else 0):
                own = entities.steps[place, row, state] / min(d, max(n, 1.0))
                cases[frame, first_cell + row * size + state] = own
        if errand.sign and place >= 0 and frames.kind[frame] == STEPS:
            _count(fleet, entities, frames, frame, place, errand)


@subkernel()
def _count(fleet: Fleet, entities: Entities, frames: Frames, frame: int, place: int, errand: Errand) -> None:
    """Add a STEPS frame or take it out, if it has a state for the whole family."""
    sign, clock = errand.sign, fleet.clock[0]
    if sign < 0 and math.isnan(errand.receipts[frame, errand.column]):
        return
    combination = state = 0
    for position, member in enumerate(fleet.members):
        state = state_in(frames, frame, member)
        if state < 0:
            return
        combination += fleet.strides[position] * state
    row, step, length = fleet.row_of[combination], frames.step[frame], frames.length[frame]
    if row == NONE:
        return
    steps, links, last = entities.steps[place], entities.links[place], entities.last[place, errand.tense]
    newest, weight = step_weights(fleet.step, fleet.epoch, clock, frames.time[frame], length)
    follows = last[0] == row and last[2] == step
    _add_entity(fleet, row, steps, links, -1.0)
    steps[row, state] = max(steps[row, state] + sign * weight, 0.0)
    links[row, PAIRS] = max(links[row, PAIRS] + sign * (weight if follows else weight - newest), 0.0)
    links[row, SWITCHES] = max(links[row, SWITCHES] + sign * newest * (follows and last[1] != state), 0.0)
    _add_entity(fleet, row, steps, links, 1.0)
    last[0], last[1], last[2] = row, state, step + length
    entities.clock[place], entities.dirty[place] = clock, True
    if len(errand.receipts):
        errand.receipts[frame, errand.column] = 1.0


@subkernel()
def _within(sums: Any, d: float) -> float:
    """σ: the chance that two independent steps of one entity differ."""
    return max(sums.steps - sums.purity, 0.0) / max(sums.steps - d * sums.entities, sums.steps / 4, TINY)


@subkernel()
def _dependence(sums: Any) -> float:
    """d = (1 + ρ) / (1 − ρ) with ρ = (pairs − switches / σ) / N. With few switches, it is the length of a run."""
    run = max(sums.steps / max(sums.steps - sums.pairs + sums.switches, 1.0), 1.0)
    d, switches = 1.0, max(sums.switches, 0.0)
    for _ in range(3):  # σ depends a little on d
        rho = (sums.pairs - switches / max(_within(sums, d), TINY)) / max(sums.steps, TINY)
        rho = min(max(rho, 0.0), 1 - TINY)
        d = (switches * min((1 + rho) / (1 - rho), 2 * run) + run) / (switches + 1)
    return d


@subkernel()
def _unlikeness(sums: Any, totals: np.ndarray, d: float) -> float:
    """r = τ / (τ + σ), where the sum of squares between entities has the mean (E − 1) d σ + (N − Σn² / N) τ."""
    others = sums.entities - 1
    if others <= TINY:
        return UNLIKENESS
    between, within = sums.purity, _within(sums, d)
    for total in totals:
        between -= total * total / sums.steps
    chance = others * min(d, sums.steps / sums.entities) * within
    tau = max(between - chance, 0.0) / max(sums.steps - sums.squares / sums.steps, TINY)
    seen = tau / (tau + within) if tau + within > TINY else UNLIKENESS
    return (others * seen + UNLIKENESS_ENTITIES * UNLIKENESS) / (others + UNLIKENESS_ENTITIES)
