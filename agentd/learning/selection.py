"""The record of which steps had labels, and what kind.

A label is *sure* if it was drawn by a known chance or stands for a closed window, *dense* if it came while nearly all
steps had one, and otherwise *sparse*. Only sparse labels can be biased.
"""

from typing import Any, NamedTuple

import numpy as np

from agentd.kernel import int64, subkernel
from agentd.learning.accounts import Sample
from agentd.learning.counts import Counts
from agentd.learning.records import record
from agentd.model.variable import NONE

FAIR, ONE_SIDED, BY_READINGS, BY_STATE, BY_MISTAKES = range(5)  # verdicts; all but the first are kinds of event too

BANDS = 4  # of belief, for each likeliest state
PATTERNS = 256
LAPSE = 19.0  # the labelled steps that make up for one without
MOST_CREDIT = 100.0  # labels: however many there have been, a few steps without make them sparse
HABIT = 5.0  # labels in credit, from which a stream is taken to label every step

WATCHED = record(
    variable="i8",
    row="i8",  # of `tallies` and `strata`: for all its steps, and after it one for each state
    column="i8",  # where its belief starts in a row of posteriors; NONE if it has none
    otherwise="i8",
    usual="i8",  # the state that a stated prior expects in most steps, or NONE
)
TALLY = record(
    sure="f8",
    dense="f8",
    sparse="f8",  # in the row for all steps: the steps counted while labels were sparse
    withheld="f8",  # sparse labels that were not counted in the variable's own table at all
    doubt="f8",  # 1 − trust
    unjudged="f8",  # sparse labels since they were last tested for bias
    # Only in the row for all steps:
    steps="f8",
    labelled="f8",
    credit="f8",  # labelled steps, less LAPSE for each other. Only a debt fades: time alone does not break a habit
    changes="f8",  # steps counted while labels were sparse whose pattern was not that of the step before
    episodes="f8",  # runs of sparse labels
    unweighted="f8",  # sparse labels since the last that was weighted by its readings
    refitted="f8",  # all labels, when the accounts of them were last fitted
    mistaken="i8",  # whether only those by the state and the readings at once were left standing
    verdict="i4",
    reported="i4",
    feature="i8",  # that the labels go by
)
WEIGHT = record(
    own="f4",  # in the variable's own table
    children="f4",
    sparse="?",
    suspect="?",  # so that it is no evidence of drift
    # For a label that comes late, since the history keeps no soft reading:
    band="i4",  # of the belief by which the step entered the strata, or NONE
    unscored="?",  # that belief rested on a number or on likelihoods, and cannot be worked out again
)


class Selection(NamedTuple):
    watched: np.ndarray  # WATCHED
    feature_start: np.ndarray  # (variables + 3,) into the strata; the last two features are the belief and the pattern
    pattern_stride: np.ndarray  # by variable: what its state adds to the pattern of the first few readings; or 0
    tallies: np.ndarray  # TALLY
    strata: np.ndarray
    dirty: np.ndarray
    work: np.ndarray  # (4, most states)
    sample: Sample


@subkernel()
def family_weight(counts: Counts, weights: np.ndarray, variable: int) -> tuple[float, bool, bool]:
    """A family's weight, and whether it rests on a sparse or a suspect label. The last WEIGHT is the plain one."""
    family = counts.families[variable]
    own = weights[family.watched]
    weight, sparse, suspect = float(own.own), own.sparse, own.suspect
    for position in range(family.first_parent, family.end_parent):
        other = weights[counts.families[counts.parents[position].variable].watched]
        weight = float(other.children) if weight == 1 else weight
        sparse, suspect = sparse or other.sparse, suspect or other.suspect
    return weight, sparse, suspect


@subkernel()
def band_of(watched: Any, size: int, p: np.ndarray) -> int:
    """The band of a belief: its likeliest state, and how sure it is of it."""
    likeliest = 0
    for state in range(size):
        if p[watched.column + state] > p[watched.column + likeliest]:
            likeliest = state
    top = p[watched.column + likeliest]
    return BANDS * likeliest + int(top > 0.7) + int(top > 0.9) + int(top > 0.98)


@subkernel()
def is_pause(selection: Selection, watched: Any, chance: float, stepped: bool) -> bool:
    """Whether the lack of a label says nothing of how labels are chosen.

    That is so of a case that could not have had one, and of a silence in a stream that labels every step.
    """
    labels_all = watched.otherwise == NONE and selection.tallies[watched.row].credit > HABIT - 0.5
    return chance == 0 and (labels_all or not stepped)


@subkernel()
def note_steps(
    selection: Selection, watched: Any, readings: np.ndarray, band: int, steps: float, labelled: bool,
    changes: float,
) -> bool:  # fmt: skip
    """Count steps of a watched variable. True if most have now come to be unlabelled, which calls for `judge`."""
    head = selection.tallies[watched.row]
    selection.dirty[watched.row] = True
    mostly_labelled = 2 * head.labelled >= head.steps
    head.steps += steps
    head.credit -= LAPSE * steps
    if head.credit + (LAPSE + 1) * steps * labelled < 0:
        head.sparse += steps
        head.changes += changes
        stratify(selection, watched.row, readings, band, steps)
    return mostly_labelled and not labelled and 0 < 2 * head.labelled < head.steps


@subkernel()
def note_dense(selection: Selection, watched: Any, state: int, steps: float, as_steps: bool) -> bool:
    """Count a volunteered label of steps already noted, and tell whether it is dense."""
    head = selection.tallies[watched.row]
    head.labelled += steps
    head.credit = min(head.credit + (LAPSE + 1) * steps, MOST_CREDIT)
    selection.dirty[watched.row] = True
    if head.credit >= 0 and as_steps:
        selection.tallies[watched.row + 1 + state].dense += steps
        selection.dirty[watched.row + 1 + state] = True
    return head.credit >= 0


@subkernel(forceinline=False)
def make_sure(selection: Selection, watched: Any, state: int, new: float, sparse: float) -> None:
    """Count `new` sure labels, and up to `sparse` sparse ones as sure from now on."""
    tally = selection.tallies[watched.row + 1 + state]
    moved = min(sparse, tally.sparse)
    tally.sparse -= moved
    tally.sure += new + moved
    selection.dirty[watched.row + 1 + state] = True


@subkernel(forceinline=False)
def correct(selection: Selection, watched: Any, wrong: int, right: int, steps: float) -> None:
    """Move labelled steps from one state to another."""
    old, new = selection.tallies[watched.row + 1 + wrong], selection.tallies[watched.row + 1 + right]
    sparse = min(steps, old.sparse)
    dense = min(steps - sparse, old.dense)
    old.sparse, old.dense = old.sparse - sparse, old.dense - dense
    new.sparse, new.dense = new.sparse + sparse, new.dense + dense
    selection.dirty[watched.row + 1 + wrong] = selection.dirty[watched.row + 1 + right] = True


@subkernel()
def stratify(selection: Selection, row: int, readings: np.ndarray, band: int, steps: float) -> None:
    for feature in range(len(selection.feature_start) - 1):
        stratum = stratum_of(selection, feature, readings, band)
        if stratum >= 0:
            selection.strata[row, selection.feature_start[feature] + stratum] += steps
    selection.dirty[row] = True


@subkernel()
def stratum_of(selection: Selection, feature: int, readings: np.ndarray, band: int) -> int:
    """A feature's value; negative if it has none."""
    if feature <= len(readings):
        return int64(readings[feature]) if feature < len(readings) else band
    return pattern_of(selection, readings)


@subkernel()
def pattern_of(selection: Selection, readings: np.ndarray) -> int:
    pattern = 0
    for variable in range(len(readings)):
        pattern += selection.pattern_stride[variable] * max(readings[variable] + 1, 0)
    return pattern


@subkernel(forceinline=False)
def fade_selection(selection: Selection, factor: float) -> None:
    for row in range(len(selection.tallies)):
        tally = selection.tallies[row]
        tally.sure, tally.dense, tally.sparse = factor * tally.sure, factor * tally.dense, factor * tally.sparse
        tally.steps, tally.labelled = factor * tally.steps, factor * tally.labelled
        tally.withheld, tally.unweighted = factor * tally.withheld, factor * tally.unweighted
        tally.credit, tally.episodes = max(factor * tally.credit, tally.credit), factor * tally.episodes
        tally.refitted, tally.changes = factor * tally.refitted, factor * tally.changes
        for stratum in range(selection.strata.shape[1]):
            selection.strata[row, stratum] *= factor
        selection.dirty[row] = True
