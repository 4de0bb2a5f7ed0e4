"""A logistic rule's walk through the frames. It learns from observed values alone, so it can go first."""

import math
from typing import NamedTuple

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.frames import CASE, FORGET, LATE, PASS, STEPS, Frames, state_in
from agentd.learning.gaussian.weighing import to_likelihoods
from agentd.learning.logistic.lessons import Lessons, add_lesson, keep_snapshot
from agentd.learning.logistic.weights import Weights, learn, predict
from agentd.learning.records import record
from agentd.model.variable import NONE, SOFT

MOST_REPEATS = 1000  # of the steps in one frame, so that a label which holds through a long gap costs little

MEASURE = record(variable="i8", first_state="i8", size="i8", state="i8")  # no `state` for a number
TALLY = record(
    cases="f8",
    earlier="f8",  # the cases that the agent file's `learned` holds; the two sums cover those too
    squares="f8",  # Σ e², where e is a case's labels less its probabilities
    products="f8",  # Σ e · e of the entity's step before
)

FIRST_LESSON, FIRST_STEP, PER_STEP = range(3)  # of a receipt; the last is the lessons that each step has given
RECEIPT = 3


class Rule(NamedTuple):
    variable: int
    weight: int  # that helper, and its first state in a row of likelihoods
    weight_state: int
    rank: np.ndarray  # by state: its place among the weights, which go by name
    sources: np.ndarray  # MEASURE
    measures: np.ndarray  # of the case at hand
    tally: np.ndarray  # one TALLY
    state: np.ndarray  # all that is learned: the weights' arrays and the tally are views of it
    no_errors: np.ndarray  # scratch, by state


class Errors(NamedTuple):
    """By entity, of its last step."""

    errors: np.ndarray  # e, by state
    lesson: np.ndarray  # its number, or NONE
    dirty: np.ndarray


@kernel(_nrt=False)
def walk(
    weights: Weights, rule: Rule, lessons: Lessons, frames: Frames, learning: bool, last: Errors, receipts: np.ndarray
) -> bool:
    """Weigh each frame's readings, in place, and then learn from them. `receipts` may have no rows."""
    changed = False
    for frame in range(len(frames.kind)):
        kind, entity, readings = frames.kind[frame], frames.entity[frame], frames.readings[frame]
        if kind not in (LATE, FORGET):
            _weigh(weights, rule, readings, frames.likelihood[frame])
        label = state_in(frames, frame, rule.variable)
        if kind in (STEPS, CASE) and learning and label >= 0:
            repeats, changed = min(frames.length[frame], MOST_REPEATS) if kind == STEPS else 1, True
            if len(receipts):
                receipts[frame, FIRST_LESSON], receipts[frame, FIRST_STEP] = lessons.span[0].end, frames.step[frame]
                receipts[frame, PER_STEP] = repeats / max(frames.length[frame], 1)
            for _ in range(repeats):
                _learn_case(weights, rule, lessons, rule.rank[label], last, entity if kind == STEPS else NONE)
        elif kind in (STEPS, PASS, FORGET):
            last.lesson[entity] = NONE
            for state in range(len(rule.rank)):
                last.dirty[entity] |= last.errors[entity, state] != 0
                last.errors[entity, state] = 0.0
    return changed


@kernel(_nrt=False)
def correct(weights: Weights, rule: Rule, lessons: Lessons, frames: Frames, receipts: np.ndarray) -> None:
    """Give the lessons of some steps the labels that those now have, and learn again from before the first."""
    span = lessons.span[0]
    first = span.end - 1
    for frame in range(len(frames.kind)):
        receipt, label = receipts[frame], rule.rank[state_in(frames, frame, rule.variable)]
        before = frames.step[frame] - receipt[FIRST_STEP]
        start = int(receipt[FIRST_LESSON] + before * receipt[PER_STEP] + 0.5)
        for number in range(
            start, int(receipt[FIRST_LESSON] + (before + frames.length[frame]) * receipt[PER_STEP] + 0.5)
        ):
            lessons.label[number % lessons.room] = label
        first = min(first, start)
    first -= first % lessons.apart
    for i in range(len(rule.state)):
        rule.state[i] = lessons.snapshots[first % lessons.room // lessons.apart, i]
    for number in range(first, span.end):
        at, follows = number % lessons.room, lessons.follows[number % lessons.room]
        keep_snapshot(lessons, number, rule.state)
        for state in range(len(rule.rank)):
            lessons.errors[at, state] = lessons.errors[follows % lessons.room, state] if follows >= span.oldest else 0.0
        _learn(weights, rule, lessons.measures[at], lessons.label[at], lessons.errors[at])
        lessons.dirty[at] = True


@kernel(_nrt=False)
def weigh_rows(weights: Weights, rule: Rule, states: np.ndarray, likelihood: np.ndarray) -> None:
    for row in range(len(states)):
        _weigh(weights, rule, states[row], likelihood[row])


@kernel(_nrt=False)
def dependence(tally: np.ndarray) -> float:
    """How many cases are worth an independent one: (1 + ρ) / (1 − ρ), for errors that persist by ρ."""
    rho = min(max(tally[0].products / tally[0].squares, 0.0), 1 - 1e-9) if tally[0].squares > 0 else 0.0
    return min((1 + rho) / (1 - rho), max(tally[0].cases + tally[0].earlier, 1.0))


@subkernel(forceinline=False)
def _weigh(weights: Weights, rule: Rule, states: np.ndarray, likelihood: np.ndarray) -> None:
    """Tell the weight each state's probability over its uniform one, and the variance of the log of that."""
    for at in range(len(rule.sources)):
        rule.measures[at] = _measure(rule, at, states, likelihood)
    kappa, size = predict(weights, rule.measures), len(rule.rank)
    for state in range(size):
        own, at = rule.rank[state], rule.weight_state + 2 * state
        variance = kappa * kappa * weights.variance[own] * dependence(rule.tally)
        likelihood[at], likelihood[at + 1] = math.log(weights.p[own] * size), min(variance, 8 / math.pi)
    states[rule.weight] = SOFT
    to_likelihoods(likelihood, rule.weight_state, size)


@subkernel()
def _measure(rule: Rule, at: int, states: np.ndarray, likelihood: np.ndarray) -> float:
    """A soft reading counts for each state by its share."""
    source = rule.sources[at]
    state, first = states[source.variable], source.first_state
    if state != SOFT:
        return math.nan if state == NONE else 1.0 * (state == source.state)
    if source.state == NONE:
        return likelihood[first] - likelihood[first + 1]
    total = 0.0
    for other in range(source.size):
        total += likelihood[first + other]
    return likelihood[first + source.state] / total


@subkernel()
def _learn_case(weights: Weights, rule: Rule, lessons: Lessons, label: int, last: Errors, entity: int) -> None:
    """The case at hand, as a step of an entity or of NONE."""
    errors, number = rule.no_errors if entity == NONE else last.errors[entity], NONE
    for state in range(len(errors)):
        rule.no_errors[state] = 0.0
    if lessons.room:
        number = add_lesson(lessons, rule.state, rule.measures, label, NONE if entity == NONE else last.lesson[entity])
    _learn(weights, rule, rule.measures, label, errors)
    for state in range(len(errors) if lessons.room else 0):
        lessons.errors[number % lessons.room, state], lessons.dirty[number % lessons.room] = errors[state], True
    if entity != NONE:
        last.lesson[entity], last.dirty[entity] = number, True


@subkernel()
def _learn(weights: Weights, rule: Rule, measures: np.ndarray, label: int, errors: np.ndarray) -> None:
    """`errors` has the e of the step before, and is given this case's."""
    learn(weights, measures, label)
    tally = rule.tally[0]
    tally.cases += 1
    for state in range(len(errors)):
        error = (state == label) - weights.p[state]
        tally.squares += error * error
        tally.products += error * errors[state]
        errors[state] = error
