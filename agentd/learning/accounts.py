"""Accounts of how steps came to be labelled, each fitted to the readings of all steps.

An account sorts the pairs of a state y and a pattern x of readings into groups g, each with its own chance of a label:

    P(x, labelled y) = P(y) Π_i P(x_i | y) s_g        P(x, no label) = Σ_y P(y) Π_i P(x_i | y) (1 − s_g)

Sensors of one cause agree with each other as far as they are good, and that shows without labels. So the steps can
refute an account, and tell a sensor that is poor from one that is labelled where it errs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agentd.kernel import subkernel
from agentd.learning.counts import TINY
from agentd.learning.records import record

# What a label's chance goes by. The first three are plain: weights undo them.
STATE, READING, PATTERN = 0, 1, 2
SENSOR, VOTES, BELIEF = 3, 4, 5  # the state, and: one reading; how many speak against it; whether all together do
ACCOUNTS = 6
LABELLED, REVERSED, IN_ORDER = 0, 1, 2  # where a fit starts. The readings alone cannot tell which state is which
STARTS = 3

SHAPE = record(states="i8", sensors="i8", patterns="i8", steps="f8")
ACCOUNT = record(kind="i8", sensor="i8", groups="i8", deviance="f8", stands="?")

SPARE_FITS = 4
_ROUNDS = 300  # of expectation-maximisation, at most
_WARMING = 40  # on the readings alone
_SETTLED = 0.002  # the fall in deviance that is worth another round
_NEARLY_ALL = 0.999  # a chance of 1 could never fall again
_CLOSE = 2.0  # odds below which a belief may have gone either way, so that the pattern has groups of its own
_SMOOTH = 0.25  # of a step, in each cell


class Sample(NamedTuple):
    """The steps in which each of a variable's sensors had a reading, and room to fit them.

    A *fit* is an array (states, columns). Column 0 is P(y), and each sensor has a column for each of its readings.
    """

    shape: np.ndarray  # one SHAPE
    sensors: np.ndarray  # their variables
    start: np.ndarray  # by sensor, its first column; and then the end
    columns: np.ndarray  # (patterns, sensors)
    seen: np.ndarray  # (patterns, states + 1): the steps by their label, and then those without
    group: np.ndarray  # (patterns, states)
    joint: np.ndarray  # (patterns, states)
    chances: np.ndarray  # (3, groups): s, and the labelled steps and all steps that are expected
    sums: np.ndarray  # a fit
    accounts: np.ndarray  # ACCOUNT
    fits: np.ndarray  # SPARE_FITS, and then one for each account


def blank_sample(states: int, sizes: np.ndarray) -> Sample:
    """For a variable of up to so many states, and sensors among some of these sizes."""
    sensors, patterns, fit = len(sizes), int(sizes.prod()) + 1, (states, 1 + int(sizes.sum()))
    accounts, pairs = 2 + 2 * sensors + 2 * STARTS, (patterns, states)
    return Sample(
        np.zeros(1, SHAPE), np.zeros(sensors, np.int64), np.ones(sensors + 1, np.int64),
        np.zeros((patterns, sensors), np.int64), np.zeros((patterns, states + 1)), np.zeros(pairs, np.int64),
        np.zeros(pairs), np.zeros((3, (patterns + sensors + 2) * states)), np.zeros(fit), np.zeros(accounts, ACCOUNT),
        np.zeros((SPARE_FITS + accounts, *fit)),
    )  # fmt: skip


@subkernel(forceinline=False)
def begin(sample: Sample, fit: np.ndarray, start: int, ignored: int) -> None:
    """Set a fit to what the labelled steps say, to the reverse, or to sensors whose readings follow the states' order.

    The last two are then fitted to the readings alone. One sensor may be left to say nothing.
    """
    shape = sample.shape[0]
    for pattern in range(shape.patterns if start != IN_ORDER else 0):
        for state in range(shape.states):
            labelled = sample.seen[pattern, state]
            _add(sample, pattern, state, _labels(sample, pattern) - labelled if start == REVERSED else labelled)
    for state in range(shape.states):
        sample.sums[state, 0] = 1.0
        for sensor in range(shape.sensors):
            first, end = sample.start[sensor], sample.start[sensor + 1]
            if start == IN_ORDER:
                sample.sums[state, first + state * (end - first - 1) // (shape.states - 1)] = 1.0
            for column in range(first, end if sensor == ignored else 0):
                sample.sums[state, column] = 0.0
    _maximise(sample, fit)
    for _ in range(_WARMING if start != LABELLED else 0):
        _sort(sample, fit, STATE, 0)
        for pattern in range(shape.patterns):
            total, steps = TINY, _labels(sample, pattern) + sample.seen[pattern, shape.states]
            for state in range(shape.states):
                total += sample.joint[pattern, state]
            for state in range(shape.states):
                _add(sample, pattern, state, steps * sample.joint[pattern, state] / total)
        _maximise(sample, fit)


@subkernel(forceinline=False)
def improve(sample: Sample, fit: np.ndarray, account: Any, shake: int) -> tuple[float, int]:
    """Fit an account, from `fit` on. Returns the deviance G = 2 Σ seen ln(seen / expected), and the number of groups.

    With `shake`, each count is first moved by its deviation, one way or the other: a bootstrap.
    """
    shape, chances = sample.shape[0], sample.chances
    deviance, groups = math.inf, 0
    for turn in range(_ROUNDS):
        _sort(sample, fit, account.kind, account.sensor)
        groups = _set_chances(sample, turn == 0 or account.kind >= VOTES, shake)
        before, deviance, steps, total = deviance, 0.0, 0.0, 0.0
        for pattern in range(shape.patterns):
            none, unlabelled = TINY, _seen(sample, pattern, shape.states, shake)
            for state in range(shape.states):
                none += sample.joint[pattern, state] * (1 - chances[0, sample.group[pattern, state]])
            deviance, total = deviance + _surprise(unlabelled, none), total + unlabelled
            for state in range(shape.states):
                group, labelled = sample.group[pattern, state], _seen(sample, pattern, state, shake)
                steps = labelled + unlabelled * sample.joint[pattern, state] * (1 - chances[0, group]) / none
                deviance += _surprise(labelled, sample.joint[pattern, state] * chances[0, group])
                total += labelled
                chances[2, group] += steps
                _add(sample, pattern, state, steps)
        _maximise(sample, fit)
        deviance = 2 * (deviance - total * math.log(total))
        if abs(before - deviance) < _SETTLED:
            break
    return deviance, groups


@subkernel(forceinline=False)
def _sort(sample: Sample, fit: np.ndarray, kind: int, sensor: int) -> None:
    """Set `joint` and `group`."""
    shape = sample.shape[0]
    for pattern in range(shape.patterns):
        top = second = 0.0
        for state in range(shape.states):
            joint = fit[state, 0]
            for each in range(shape.sensors):
                joint *= fit[state, sample.columns[pattern, each]]
            sample.joint[pattern, state], top, second = joint, max(top, joint), max(second, min(top, joint))
        for state in range(shape.states):
            detail = pattern if kind == PATTERN else 0
            if kind in (READING, SENSOR):
                detail = sample.columns[pattern, sensor] - sample.start[sensor]
            elif kind == BELIEF:
                detail = int(sample.joint[pattern, state] < top) if second * _CLOSE < top else 2 + pattern
            for each in range(shape.sensors if kind == VOTES else 0):
                column, against = sample.columns[pattern, each], False
                for other in range(shape.states):
                    against |= fit[other, column] > fit[state, column]
                detail += against
            sample.group[pattern, state] = detail * shape.states + state * (kind not in (READING, PATTERN))


@subkernel()
def _set_chances(sample: Sample, afresh: bool, shake: int) -> int:
    """s = a group's labelled steps / all its steps: those of the last round, or `afresh` those that `joint` gives."""
    shape, chances, end = sample.shape[0], sample.chances, 0
    for pattern in range(shape.patterns):
        for state in range(shape.states):
            end = max(end, sample.group[pattern, state] + 1)
    for group in range(end):
        chances[1, group], chances[2, group] = 0.0, 0.0 if afresh else chances[2, group]
    for pattern in range(shape.patterns):
        for state in range(shape.states):
            group = sample.group[pattern, state]
            chances[1, group] += _seen(sample, pattern, state, shake)
            chances[2, group] += afresh * shape.steps * sample.joint[pattern, state]
    groups = 0
    for group in range(end):
        groups += chances[2, group] > 0
        chance, chances[2, group] = chances[1, group] / (chances[2, group] + TINY), 0.0
        chances[0, group] = min(chance, _NEARLY_ALL) if afresh else chance
    return groups


@subkernel()
def _seen(sample: Sample, pattern: int, label: int, shake: int) -> float:
    seen = sample.seen[pattern, label]
    if not shake:
        return seen
    mixed = ((pattern * 31 + label + 1) * 7919 + shake * 104_729) ** 2 % 1_000_003
    return max(seen + math.sqrt(seen) * (1 if mixed & 1 else -1), 0.0)


@subkernel()
def _surprise(seen: float, p: float) -> float:
    return seen * math.log(seen / max(p, TINY * TINY)) if seen > TINY else 0.0


@subkernel()
def _labels(sample: Sample, pattern: int) -> float:
    labels = 0.0
    for state in range(sample.shape[0].states):
        labels += sample.seen[pattern, state]
    return labels


@subkernel()
def _add(sample: Sample, pattern: int, state: int, steps: float) -> None:
    sample.sums[state, 0] += steps
    for sensor in range(sample.shape[0].sensors):
        sample.sums[state, sample.columns[pattern, sensor]] += steps


@subkernel(forceinline=False)
def _maximise(sample: Sample, fit: np.ndarray) -> None:
    """Set a fit to the shares in `sums`, and empty those."""
    shape, sums, steps = sample.shape[0], sample.sums, 0.0
    for state in range(shape.states):
        steps += sums[state, 0] + _SMOOTH
    for state in range(shape.states):
        fit[state, 0], sums[state, 0] = (sums[state, 0] + _SMOOTH) / steps, 0.0
        for sensor in range(shape.sensors):
            total = 0.0
            for column in range(sample.start[sensor], sample.start[sensor + 1]):
                total += sums[state, column] + _SMOOTH
            for column in range(sample.start[sensor], sample.start[sensor + 1]):
                fit[state, column], sums[state, column] = (sums[state, column] + _SMOOTH) / total, 0.0
