"""A logistic rule's walk through the frames. It learns from observed values alone, so it can go first."""

import math
from typing import NamedTuple

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.frames import CASE, FORGET, LATE, PASS, STEPS, Frames, state_in
from agentd.learning.gaussian.weighing import to_likelihoods
from agentd.learning.logistic.weights import Weights, learn, predict
from agentd.learning.records import record
from agentd.model.variable import NONE, SOFT

MOST_REPEATS = 1000  # of the steps in one frame, so that a label which holds through a long gap costs little

MEASURE = record(variable="i8", first_state="i8", size="i8", state="i8")  # no `state` for a number
TALLY = record(
    cases="f8",
    squares="f8",  # Σ e², where e is a case's labels less its probabilities
    products="f8",  # Σ e · e of the entity's step before
)


class Rule(NamedTuple):
    variable: int
    weight: int  # that helper, and its first state in a row of likelihoods
    weight_state: int
    rank: np.ndarray  # by state: its place among the weights, which go by name
    sources: np.ndarray  # MEASURE
    measures: np.ndarray  # of the case at hand
    tally: np.ndarray  # one TALLY


@kernel(_nrt=False)
def walk(weights: Weights, rule: Rule, frames: Frames, learning: bool, errors: np.ndarray, dirty: np.ndarray) -> bool:
    """Weigh each frame's readings, in place, and then learn from them. `errors` has each entity's last e."""
    changed = False
    for frame in range(len(frames.kind)):
        kind, entity, readings = frames.kind[frame], frames.entity[frame], frames.readings[frame]
        if kind not in (LATE, FORGET):
            _weigh(weights, rule, readings, frames.likelihood[frame])
        label = state_in(frames, frame, rule.variable)
        if kind in (STEPS, CASE) and learning and label >= 0:
            for _ in range(min(frames.length[frame], MOST_REPEATS) if kind == STEPS else 1):
                learn(weights, rule.measures, rule.rank[label])
                _tally(weights.p, rule, rule.rank[label], errors, entity if kind == STEPS else NONE)
            changed = True
            if kind == STEPS:
                dirty[entity] = True
        elif kind in (STEPS, PASS, FORGET):
            for state in range(len(rule.rank)):
                dirty[entity] |= errors[entity, state] != 0
                errors[entity, state] = 0.0
    return changed


@kernel(_nrt=False)
def weigh_rows(weights: Weights, rule: Rule, states: np.ndarray, likelihood: np.ndarray) -> None:
    for row in range(len(states)):
        _weigh(weights, rule, states[row], likelihood[row])


@kernel(_nrt=False)
def dependence(tally: np.ndarray) -> float:
    """How many cases are worth an independent one: (1 + ρ) / (1 − ρ), for errors that persist by ρ."""
    rho = min(max(tally[0].products / tally[0].squares, 0.0), 1 - 1e-9) if tally[0].squares > 0 else 0.0
    return min((1 + rho) / (1 - rho), max(tally[0].cases, 1.0))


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
def _tally(p: np.ndarray, rule: Rule, label: int, errors: np.ndarray, entity: int) -> None:
    tally = rule.tally[0]
    tally.cases += 1
    for state in range(len(p)):
        error = (state == label) - p[state]
        tally.squares += error * error
        if entity != NONE:
            tally.products += error * errors[entity, state]
            errors[entity, state] = error
