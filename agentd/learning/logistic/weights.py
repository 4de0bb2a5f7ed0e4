"""Bayesian logistic regression, a case at a time, by assumed-density filtering (Opper, 1998).

A case is a vector of *measures*: numbers, then indicators of states, each NaN where it is not known. Its *terms* z are
1, the measures about their running means (numbers in standard deviations), and two bends for each number. Each state's
weights are normal, N(w, Σ), and independent of the other states'.
"""

import math
from typing import NamedTuple

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.model import logistic
from agentd.model.logistic import Settings, with_weights

COUNT, MEAN, SCATTER = range(3)
BEND = 0.5  # standard deviations from the mean, at which a number's slope may change

_BEND_MEAN, _BEND_VARIANCE = 0.1978, 0.1705  # of max(z − BEND, 0) for a standard normal z
_BASE_VARIANCE = 4.0  # of the intercept's prior
_WIDEST = 1000.0  # a weight's variance stops drifting here, or one that no case informs would grow without end
_FAR, _WILD, _SCALED = 5.0, 10.0, 20  # a term is clipped at _FAR; after _SCALED cases, a scale's input at _WILD


class Weights(NamedTuple):
    numbers: int  # how many of the measures
    wander: np.ndarray  # by term: what a case adds to its weight's variance

    mean: np.ndarray  # (states with weights, terms)
    covariance: np.ndarray  # (states with weights, terms, terms)
    scales: np.ndarray  # (measures, 3): COUNT, MEAN, SCATTER

    terms: np.ndarray  # of the case at hand
    unknown: np.ndarray  # by term: its variance, if its measure is not known
    gain: np.ndarray  # Σz
    variance: np.ndarray  # by state: zᵀΣz
    p: np.ndarray  # by state


def prior_weights(states: int, numbers: int, indicators: int, settings: Settings) -> Weights:
    own, terms = with_weights(states), logistic.terms(numbers, (), settings.bends) + indicators
    wander, prior = np.full(terms, settings.drift**2), np.full(terms, settings.spread**2)
    wander[0], prior[0] = settings.base_drift**2, _BASE_VARIANCE
    return Weights(
        numbers, wander, np.zeros((own, terms)), np.tile(np.diag(prior), (own, 1, 1)),
        np.zeros((numbers + indicators, 3)), np.zeros(terms), np.zeros(terms), np.zeros((own, terms)),
        np.zeros(states), np.zeros(states),
    )  # fmt: skip


@kernel(_nrt=False)
def forward_losses(weights: Weights, cases: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Predict each labelled case and then learn it. out = −log P(its label)."""
    for case in range(len(labels)):
        if labels[case] >= 0:
            out[case] = -math.log(max(learn(weights, cases[case], labels[case]), 1e-15))


@subkernel(forceinline=False)
def predict(weights: Weights, measures: np.ndarray) -> float:
    """p = softmax(κ wᵀz), with κ = (1 + πv / 8)^−½ for a variance v of the log odds (MacKay, 1992). Returns κ.

    Of two states, the second has log odds of 0. Of more, v is that between two states drawn from p.
    """
    _find_terms(weights, measures)
    z, p, own = weights.terms, weights.p, len(weights.mean)
    p[-1], top = 0.0, -math.inf
    for state in range(own):
        gain, odds, variance = weights.gain[state], 0.0, 0.0
        for i in range(len(z)):
            gain[i] = 0.0
        for i in range(len(z)):
            row, term = weights.covariance[state, i], z[i]
            for j in range(len(z)):
                gain[j] += term * row[j]
        for i in range(len(z)):
            odds += weights.mean[state, i] * z[i]
            variance += gain[i] * z[i]
        p[state], weights.variance[state], top = odds, max(variance, 0.0), max(top, odds)
    total = between = 0.0
    for state in range(own):
        share, variance = math.exp(p[state] - top), weights.variance[state]
        for i in range(len(z)):
            variance += weights.mean[state, i] ** 2 * weights.unknown[i]
        total, between = total + share, between + share * variance
    kappa = 1 / math.sqrt(1 + math.pi / 8 * min(own, 2) * between / total)
    top, total = max(top, p[-1]), 0.0
    for state in range(len(p)):
        p[state] = math.exp(kappa * (p[state] - top))
        total += p[state]
    for state in range(len(p)):
        p[state] /= total
    return kappa


@subkernel(forceinline=False)
def learn(weights: Weights, measures: np.ndarray, label: int) -> float:
    """w += κ (y − p) Σz,  Σ −= κ² p (1 − p) Σz zᵀΣ, and then the drift. Returns the chance that the label had."""
    kappa = predict(weights, measures)
    for state in range(len(weights.mean)):
        p, gain, covariance = weights.p[state], weights.gain[state], weights.covariance[state]
        step = kappa * ((state == label) - p)
        root = math.sqrt(min(kappa * kappa * p * (1 - p), 0.9 / weights.variance[state]))  # so that Σ stays positive
        for i in range(len(gain)):
            weights.mean[state, i] += step * gain[i]
            gain[i] *= root
        for i in range(len(gain)):
            row, own = covariance[i], gain[i]
            for j in range(len(gain)):
                row[j] -= own * gain[j]
            row[i] += weights.wander[i] if row[i] < _WIDEST else 0.0
    _rescale(weights, measures)
    return weights.p[label]


@subkernel()
def _find_terms(weights: Weights, measures: np.ndarray) -> None:
    """A number is scaled as if it had been counted already, which keeps it near while there are few cases."""
    z, unknown, count = weights.terms, weights.unknown, len(measures)
    z[0] = 1.0
    for at in range(count):
        cases, scatter = weights.scales[at, COUNT], weights.scales[at, SCATTER]
        known, share = not math.isnan(measures[at]), cases / (cases + 1)
        apart = (measures[at] - weights.scales[at, MEAN]) * share if known else 0.0
        if at >= weights.numbers:
            z[1 + at], unknown[1 + at] = apart, 0.0 if known else scatter / (cases + 1)
            continue
        scaled = apart / math.sqrt((scatter + apart * apart / share) / (cases + 1)) if abs(apart) > 1e-150 else 0.0
        z[1 + at], unknown[1 + at] = min(max(scaled, -_FAR), _FAR), 0.0 if known else 1.0
        for side in range(2 if len(z) > 1 + count else 0):
            bend = 1 + count + 2 * at + side
            z[bend] = max((2 * side - 1) * z[1 + at] - BEND, 0.0) - _BEND_MEAN if known else 0.0
            unknown[bend] = 0.0 if known else _BEND_VARIANCE


@subkernel()
def _rescale(weights: Weights, measures: np.ndarray) -> None:
    """Welford's update. One wild number must not flatten all the others for good."""
    for at in range(len(measures)):
        scale = weights.scales[at]
        if not math.isnan(measures[at]):
            apart = measures[at] - scale[MEAN]
            if at < weights.numbers and scale[COUNT] > _SCALED and scale[SCATTER] > 0:
                reach = _WILD * math.sqrt(scale[SCATTER] / scale[COUNT])
                apart = min(max(apart, -reach), reach)
            scale[COUNT] += 1
            scale[MEAN] += apart / scale[COUNT]
            scale[SCATTER] += apart * apart * (1 - 1 / scale[COUNT])
