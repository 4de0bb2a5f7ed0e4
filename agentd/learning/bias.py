"""Whether volunteered labels are a fair sample of the steps, and what the base rate is if they are not.

The tests work on *strata*: a table with a column for each value of each *feature*: of each reading, of the agent's own
belief, and of the pattern that the first few readings make together. Its first row counts all steps, and the others
count the labelled ones, by their label.
"""

import math
from typing import NamedTuple

import numpy as np

from agentd.kernel import subkernel
from agentd.learning.counts import TINY
from agentd.model.variable import NONE

LIKELY = 0.05  # the chance, at one look, that fair labels are corrected for bias, which costs them little
CERTAIN = 1e-5  # and that they are reported as biased
MISFIT = 0.05  # the chance of rejecting that the labels go by the true state alone, when they do
ROUNDS = 40  # of expectation-maximisation


class Fit(NamedTuple):
    """Of the idea that labels go by the true state."""

    holds: bool  # the steps do not rule it out
    variance: float  # of the base rate that follows, summed over the states
    luck: float  # the chance that labels which go by the readings would fit it as well


@subkernel(forceinline=False)
def telling_feature(strata: np.ndarray, feature_start: np.ndarray, episodes: float) -> tuple[int, float]:
    """The feature that differs most between labelled steps and all steps, and the chance that fair labels would give
    some feature such a difference.

    G = 2 × episodes × KL(labelled ‖ all): a label that holds for many steps is one draw.
    """
    features = len(feature_start) - 1
    labels = 0.0
    for feature in range(features):
        labels = max(labels, _labelled(strata, feature_start[feature], feature_start[feature + 1]))
    best, best_score = NONE, 0.0
    for feature in range(features):
        first, end = feature_start[feature], feature_start[feature + 1]
        labelled, freedom = _labelled(strata, first, end), -1.0
        for stratum in range(first, end):
            freedom += strata[0, stratum] > TINY
        if freedom > 0 and labelled > TINY:
            divergence = labelled * _divergence(strata, first, end)
            score = _deviations(2 * episodes * divergence / labels, freedom)
            if score > best_score:
                best, best_score = feature, score
    return best, features * _tail(best_score)


@subkernel(forceinline=False)
def stratum_weight(strata: np.ndarray, first: int, end: int, stratum: int) -> float:
    """A stratum's share of all steps, over its share of the labelled ones; 1 if it has no label."""
    share = _labelled(strata, stratum, stratum + 1) / _labelled(strata, first, end)
    return _steps(strata, stratum, stratum + 1) / _steps(strata, first, end) / share if share > TINY else 1.0


@subkernel(forceinline=False)
def least_weight(strata: np.ndarray, first: int, end: int) -> float:
    """That of the stratum which is labelled most eagerly."""
    least = 1.0
    for stratum in range(first, end):
        least = min(least, stratum_weight(strata, first, end, stratum))
    return least


@subkernel(forceinline=False)
def uncovered(strata: np.ndarray, first: int, end: int) -> float:
    """The share of all steps that lie in strata without a label, of which no weights can tell."""
    steps = 0.0
    for stratum in range(first, end):
        steps += strata[0, stratum] * (_labelled(strata, stratum, stratum + 1) <= TINY)
    return steps / _steps(strata, first, end)


@subkernel(forceinline=False)
def rate_by_readings(strata: np.ndarray, first: int, end: int, rate: np.ndarray) -> float:
    """The base rate if being labelled goes by the feature alone: r_y = Σ_s P(s) P(y | s, labelled).

    Returns its variance, summed over the states. A stratum with no label could be anything.
    """
    size, steps = len(strata) - 1, _steps(strata, first, end)
    covered = variance = 0.0
    for state in range(size):
        rate[state] = 0.0
    for stratum in range(first, end):
        share, labelled = _steps(strata, stratum, stratum + 1) / steps, _labelled(strata, stratum, stratum + 1)
        covered += share * (labelled > TINY)
        for state in range(size):
            rate[state] += share * strata[1 + state, stratum] / max(labelled, TINY)
            smoothed = (strata[1 + state, stratum] + 1 / size) / (labelled + 1)
            variance += share * share * smoothed * (1 - smoothed) / (labelled + 1)
    for state in range(size):
        rate[state] /= covered
    return variance


@subkernel(forceinline=False)
def rate_by_state(strata: np.ndarray, first: int, end: int, independence: float, work: np.ndarray) -> Fit:
    """The base rate if being labelled goes by the true state alone, in `work[0]`.

    Then P(s | y, labelled) = P(s | y), and r is fitted so that Σ_y r_y P(s | y) is the P(s) of all steps (Saerens,
    Latinne and Decaestecker, 2002). `independence` is the episodes to a labelled step.

    Labels that went by the feature would miss that fit by about as much as they differ from all steps. To come within
    the test's tolerance all the same, they must be lucky once for each stratum beyond the number of states.
    """
    size, steps = len(strata) - 1, _steps(strata, first, end)
    rate, labels, updated = work[0], work[1], work[2]
    for state in range(size):
        rate[state], labels[state] = 1 / size, 0.0
        for stratum in range(first, end):
            labels[state] += strata[1 + state, stratum]
    divergence = freedom = 0.0
    for _ in range(ROUNDS):
        divergence, freedom = 0.0, -1.0
        for state in range(size):
            updated[state] = 0.0
        for stratum in range(first, end):
            share, mixed = _steps(strata, stratum, stratum + 1) / steps, 0.0
            if share <= 0:
                continue
            for state in range(size):
                mixed += rate[state] * (strata[1 + state, stratum] + share) / (labels[state] + 1)
            for state in range(size):
                updated[state] += (
                    share * rate[state] * (strata[1 + state, stratum] + share) / (labels[state] + 1) / mixed
                )
            divergence += mixed * math.log(mixed / share)
            freedom += 1
        for state in range(size):
            rate[state] = updated[state]
    noise = TINY
    for state in range(size):  # the labelled steps are among all steps, so only the others can differ from them
        others = max(1 - labels[state] / max(rate[state] * steps, TINY), 0.1)
        noise += others * rate[state] * rate[state] / (independence * labels[state] + 1)
    spare = max(freedom + 1 - size, 0.0)
    holds = _tail(_deviations(2 * divergence / noise, max(spare, 1.0))) > MISFIT
    luck = min(noise * (spare + 2 * math.sqrt(2 * spare)) / 2 / _divergence(strata, first, end), 1.0) ** (spare / 2)
    return Fit(holds, noise * _vagueness(strata, first, end, rate, labels), luck)


@subkernel(forceinline=False)
def _vagueness(strata: np.ndarray, first: int, end: int, rate: np.ndarray, labels: np.ndarray) -> float:
    """Σ_y 1 / I_y, with the information I_y = Σ_s (P(s | y) − P(s))² / (P(s) (1 − r_y)²) that a step has on r_y."""
    steps, vagueness = _steps(strata, first, end), 0.0
    for state in range(len(strata) - 1):
        information = TINY
        for stratum in range(first, end):
            share = _steps(strata, stratum, stratum + 1) / steps
            if share > 0:
                information += ((strata[1 + state, stratum] + share) / (labels[state] + 1) - share) ** 2 / share
        vagueness += (1 - rate[state]) ** 2 / information
    return vagueness


@subkernel(forceinline=False)
def _divergence(strata: np.ndarray, first: int, end: int) -> float:
    """KL(labelled ‖ all)."""
    labelled, steps, divergence = _labelled(strata, first, end), _steps(strata, first, end), 0.0
    for stratum in range(first, end):
        here = _labelled(strata, stratum, stratum + 1)
        if here > TINY:
            divergence += here / labelled * math.log(here * steps / (labelled * _steps(strata, stratum, stratum + 1)))
    return divergence


@subkernel(forceinline=False)
def _deviations(chi_square: float, freedom: float) -> float:
    """The normal deviate that is about as rare as a χ², also far out in the tail; 0 for one below its mean.

    With k = freedom − 1, it is (1 − 1 / (3 (χ² − k))) √(χ² − k − k ln(χ² / k)).
    """
    if chi_square <= freedom:
        return 0.0
    k = max(freedom - 1, TINY)
    return (1 - 1 / (3 * (chi_square - k))) * math.sqrt(chi_square - k - k * math.log(chi_square / k))


@subkernel()
def _tail(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


@subkernel(forceinline=False)
def _labelled(strata: np.ndarray, first: int, end: int) -> float:
    total = 0.0
    for row in range(1, len(strata)):
        for stratum in range(first, end):
            total += strata[row, stratum]
    return total


@subkernel(forceinline=False)
def _steps(strata: np.ndarray, first: int, end: int) -> float:
    """All steps in some strata. A late label can be of a step from before the strata were kept."""
    total = 0.0
    for stratum in range(first, end):
        total += max(strata[0, stratum], _labelled(strata, stratum, stratum + 1))
    return total
