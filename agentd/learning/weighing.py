"""How much a label counts, given how it came to be there.

Biased labels are weighted as they are counted. What they say of their variable's own table is scaled afterwards, by
`Counts.trust`, to what they can be trusted for.
"""

import math
from typing import Any

import numpy as np

from agentd.kernel import int64, subkernel
from agentd.learning.bias import (
    CERTAIN,
    LIKELY,
    least_weight,
    rate_by_readings,
    rate_by_state,
    stratum_weight,
    telling_feature,
    uncovered,
)
from agentd.learning.blocks import reweigh_states
from agentd.learning.counts import TINY, Counts, is_learning, report
from agentd.learning.effective import derive_table
from agentd.learning.fading import shrink
from agentd.learning.refit import refit
from agentd.learning.selection import (
    BY_MISTAKES,
    BY_READINGS,
    BY_STATE,
    FAIR,
    MOST_CREDIT,
    ONE_SIDED,
    Selection,
    make_sure,
    note_dense,
    stratify,
    stratum_of,
)
from agentd.model.variable import NONE

PROVEN = 30.0  # episodes, after which a verdict is acted on in full
LOOKS = 64.0  # the test for bias is dear, so it waits until a state's labels grow by 1 / this, or by this many
UNLIKELY = 1e-4  # labels of one state are reported once fair ones would be this unlikely to be


@subkernel()
def weigh_label(
    counts: Counts, selection: Selection, watched: Any, readings: np.ndarray, band: int, state: int, steps: float,
    episodes: float, chance: float, time: float, as_steps: bool, weight: Any,
) -> None:  # fmt: skip
    """Count the label of steps already noted, and set its WEIGHT, which starts plain."""
    head = selection.tallies[watched.row]
    # A table's first label is dense if it is in the first row, whatever follows. As a step it can still be distrusted.
    weight.sparse = head.labelled == 0
    if chance > 0:
        weight.own = weight.children = 1 / chance
        weight.sparse = weight.suspect = True
        make_sure(selection, watched, state, steps / chance, 0.0)
    elif not note_dense(selection, watched, state, steps, as_steps or weight.sparse):
        _weigh_sparse(counts, selection, watched, readings, band, state, steps, episodes, time, weight)
        return
    caught_up = head.credit >= 0 and head.sparse > 0
    if caught_up:
        _make_dense(selection, watched, counts.families[watched.variable].size)
    if caught_up or head.verdict != FAIR:
        judge(counts, selection, watched, time)


@subkernel(forceinline=False)
def _weigh_sparse(
    counts: Counts, selection: Selection, watched: Any, readings: np.ndarray, band: int, state: int, steps: float,
    episodes: float, time: float, weight: Any,
) -> None:  # fmt: skip
    """Count a sparse label, and set its WEIGHT: 1 / its estimated chance of being labelled, scaled to a mean of 1."""
    head, family = selection.tallies[watched.row], counts.families[watched.variable]
    own = selection.tallies[watched.row + 1 + state]
    own.sparse += steps
    own.unjudged += steps
    due = own.unjudged >= min(own.sparse / LOOKS, LOOKS)
    head.episodes += episodes
    stratify(selection, watched.row + 1 + state, readings, band, steps)
    if due:
        judge(counts, selection, watched, time)
    weight.sparse = True
    weight.suspect = head.verdict != FAIR or head.episodes < PROVEN
    if head.verdict == BY_READINGS:
        _weigh_by_readings(counts, selection, watched, stratum_of(selection, head.feature, readings, band), weight)
    else:
        head.unweighted += steps
    trusted, kinds = 0.0, 0
    for tally in selection.tallies[watched.row + 1 : watched.row + 1 + family.size]:
        trusted, kinds = trusted + tally.sure + tally.dense, kinds + (tally.sure + tally.dense >= 1)
    # Biased labels beside good ones would look like drift, and so cost the good ones their effective cases.
    if head.verdict != FAIR and kinds > 1 and trusted >= MOST_CREDIT and watched.otherwise == NONE and weight.own == 1:
        weight.own = 0.0
        own.withheld += steps
        if due:
            judge(counts, selection, watched, time)


@subkernel()
def _weigh_by_readings(counts: Counts, selection: Selection, watched: Any, stratum: int, weight: Any) -> None:
    head, family = selection.tallies[watched.row], counts.families[watched.variable]
    strata = selection.strata[watched.row : watched.row + 1 + family.size]
    first, end = selection.feature_start[head.feature], selection.feature_start[head.feature + 1]
    labels = head.labelled
    for tally in selection.tallies[watched.row + 1 : watched.row + 1 + family.size]:
        labels += tally.sure
    if head.unweighted and head.feature < len(counts.families) and _is_child(counts, head.feature, watched.variable):
        # Labels that go by one sensor skew its table alone, and in a known way.
        share, weights = min(head.unweighted / labels, 1.0), selection.work[0]
        for state in range(end - first):
            weights[state] = 1 / (share / stratum_weight(strata, first, end, first + state) + 1 - share)
        reweigh_states(counts, head.feature, weights)
        derive_table(counts, head.feature)
    elif 2 * head.unweighted > labels:
        _discount_children(counts, watched.variable, least_weight(strata, first, end))
    head.unweighted = 0.0
    if head.episodes >= PROVEN and uncovered(strata, first, end) > 0.25:
        weight.children = 0.0
    elif stratum >= 0:
        weight.children = stratum_weight(strata, first, end, first + stratum)
    ignorable = family.first_parent == family.end_parent  # a base rate is set through `trust`
    for position in range(family.first_parent, family.end_parent):
        ignorable = ignorable or counts.parents[position].variable == head.feature
    weight.own = 1.0 if ignorable else weight.children


@subkernel(forceinline=False)
def _discount_children(counts: Counts, variable: int, weight: float) -> None:
    """The labels from before the bias was found went in unweighted. Most are of the kind that has the least weight."""
    for child in range(len(counts.families)):
        if _is_child(counts, child, variable):
            family = counts.families[child]
            for first in counts.place[family.first_key : family.end_key]:
                if first:
                    shrink(counts, first, family.size, weight, math.sqrt(weight))
            derive_table(counts, child)


@subkernel()
def _is_child(counts: Counts, child: int, variable: int) -> bool:
    """Whether it has the variable for a parent, and is learning."""
    family, found = counts.families[child], False
    for parent in counts.parents[family.first_parent : family.end_parent]:
        found = found or parent.variable == variable
    return found and is_learning(counts, child)


@subkernel(forceinline=False)
def _make_dense(selection: Selection, watched: Any, size: int) -> None:
    """Labels have caught up with the steps, so those that seemed sparse were only early."""
    for row in range(watched.row, watched.row + 1 + size):
        tally, selection.dirty[row] = selection.tallies[row], True
        tally.dense += max(tally.sparse - tally.withheld, 0.0) * (row > watched.row)
        tally.sparse = tally.withheld = tally.unweighted = tally.episodes = tally.changes = 0.0
        for stratum in range(selection.strata.shape[1]):
            selection.strata[row, stratum] = 0.0


@subkernel(forceinline=False)
def judge(counts: Counts, selection: Selection, watched: Any, time: float) -> None:
    """Decide what a variable's labels go by, and so how far each state's can be trusted for its own table."""
    head, family = selection.tallies[watched.row], counts.families[watched.variable]
    states = selection.tallies[watched.row + 1 : watched.row + 1 + family.size]
    worth = selection.work[3]  # by state: the labels that its sparse ones are worth
    sparse, kinds, sparse_kinds, only = 0.0, 0, 0, 0
    for state in range(family.size):
        tally = states[state]
        worth[state], tally.unjudged = tally.sparse, 0.0
        sparse += tally.sparse
        kinds += tally.sure + tally.dense + tally.sparse > TINY
        if tally.sparse > TINY:
            sparse_kinds, only = sparse_kinds + 1, state
    lopsided = kinds == 1 and 2 * head.labelled < head.steps
    head.verdict = ONE_SIDED if lopsided else FAIR
    missing, certain = watched.usual != NONE and states[watched.usual].sparse <= TINY, False
    if sparse_kinds > 1 and not missing and watched.otherwise == NONE:
        certain = _find_bias(counts, selection, watched, sparse)
    elif TINY < sparse < head.sparse / 2:
        head.verdict = ONE_SIDED
    changed, all_labels = False, 0.0
    for state in range(family.size):
        tally = states[state]
        counted = max(tally.sparse - tally.withheld, 0.0)
        labels = tally.sure + tally.dense + counted
        all_labels += labels + tally.withheld
        trusted = tally.sure + tally.dense * (not lopsided)
        trusted += worth[state] * counted / max(tally.sparse, TINY) * (head.verdict != ONE_SIDED)
        doubt = 1 - trusted / labels if labels > TINY else 0.0
        changed = changed or doubt != tally.doubt
        tally.doubt, counts.trust[family.first_state + state] = doubt, 1 - doubt
        selection.dirty[watched.row + 1 + state] = True
    if changed:
        derive_table(counts, watched.variable)
    expected = counts.theta[counts.keys[family.first_key].first_cell + only]
    if head.verdict == ONE_SIDED:
        certain = watched.otherwise == NONE and expected**head.episodes <= UNLIKELY
    refit(counts, selection, watched, all_labels, sparse, certain)
    if head.mistaken and head.verdict != ONE_SIDED:
        head.verdict = BY_MISTAKES
    if head.verdict == FAIR:
        head.reported = FAIR
    elif certain and (head.reported == FAIR or head.verdict == BY_MISTAKES != head.reported):
        head.reported = head.verdict
        report(counts, int64(head.verdict), watched.variable, only if head.verdict == ONE_SIDED else head.feature, time)
    selection.dirty[watched.row] = True


@subkernel(forceinline=False)
def _find_bias(counts: Counts, selection: Selection, watched: Any, sparse: float) -> bool:
    """Test sparse labels of several states. If bias is likely, set the verdict, and their worth in `work[3]`. Returns
    whether it is certain.

    Labels may go by the readings or by the true state, and the two give different base rates. Where the steps do not
    rule out the second, the gap between the rates is part of the variance, as far as the fit may be luck. The labels
    can then be worth so few cases that the default prior would pull the mean toward uniform, so it counts among them.
    """
    head, work, family = selection.tallies[watched.row], selection.work, counts.families[watched.variable]
    strata = selection.strata[watched.row : watched.row + 1 + family.size]
    feature, chance = telling_feature(strata, selection.feature_start, head.episodes)
    if chance > (LIKELY if head.episodes >= PROVEN else CERTAIN):
        return False
    head.verdict, head.feature = BY_READINGS, feature
    if family.first_parent < family.end_parent:
        return chance < CERTAIN
    first, end = selection.feature_start[feature], selection.feature_start[feature + 1]
    variance, spread = rate_by_readings(strata, first, end, work[3]), 0.0
    independence, patterns = head.episodes / sparse, selection.feature_start[-2:]
    fit = rate_by_state(strata, first, end, independence, work)
    if fit.holds and (feature >= len(counts.families) or selection.pattern_stride[feature]):  # the pattern says more
        fit = rate_by_state(strata, patterns[0], patterns[1], independence, work)
    if fit.holds:
        head.verdict, variance = BY_STATE, max(variance, fit.variance)
        for state in range(family.size):
            # Beliefs from labels that go by the readings are right with the labels' own rate, while all is unweighted.
            plain = selection.tallies[watched.row + 1 + state].sparse / sparse
            variance += fit.luck * max(abs(work[0, state] - work[3, state]), abs(work[0, state] - plain)) ** 2
            work[3, state] = work[0, state]
    for state in range(family.size):
        spread += work[3, state] * (1 - work[3, state])
    worth, row = min(max(spread / variance - 1, 0.0), sparse), counts.keys[family.first_key]
    prior = row.strength if head.verdict == BY_STATE and not row.stated else 0.0
    for state in range(family.size):
        work[3, state] = max(work[3, state] * (worth + prior) - prior / family.size, 0.0)
    return chance < CERTAIN
