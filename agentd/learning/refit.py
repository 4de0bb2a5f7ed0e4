"""Rows from the readings of all steps, where labels are biased in a way that no weights undo.

People who correct mistakes label by the state and the readings at once, and so teach that a good sensor is poor. Every
account of the labels is fitted, and the rows of the variable and its sensors are set to cover those left standing.
"""

import math
from typing import Any

from agentd.kernel import subkernel
from agentd.learning.accounts import (
    ACCOUNTS,
    LABELLED,
    PATTERN,
    READING,
    SENSOR,
    SPARE_FITS,
    STARTS,
    VOTES,
    Sample,
    begin,
    improve,
)
from agentd.learning.counts import TINY, Counts, is_learning
from agentd.learning.effective import derive_table
from agentd.learning.selection import FAIR, ONE_SIDED, Selection
from agentd.model.variable import NONE

GROWTH, FEWEST = 1 / 8, 8.0  # fits are dear, so the next waits until the labels grow by this share, and this many
MARGIN = 6.0  # an account stands if its score is this near the best
BORNE_OUT = 1.5  # times the dispersion that runs of labels explain
CONTRARY = 0.5  # between two accounts of one cell
BENDING = 6.0  # the factor by which an account of mistakes can cut the misfit of a wrong graph, by bending to it
SHAKES = 8
_LOW, _HIGH, _VARIANCE, _SHAKEN = range(SPARE_FITS)
_STANDING, _DOUBTED, _REFUTED = range(3)  # of the best plain account, and so of the rows that weights give


@subkernel(forceinline=False)
def refit(counts: Counts, selection: Selection, watched: Any, labels: float, sparse: float, certain: bool) -> None:
    """Once the labels are judged: fit the rows anew if that is due, and set `mistaken`.

    Weights need no graph, and fits do. So fits are used only where weights are refuted, where accounts contradict
    each other, or where the steps bear out the graph.
    """
    head, sample, family = selection.tallies[watched.row], selection.sample, counts.families[watched.variable]
    shape = sample.shape[0]
    biased = head.verdict != FAIR and watched.otherwise == NONE and sparse > TINY
    if not (labels - head.refitted >= max(GROWTH * head.refitted, FEWEST) if biased else head.refitted > 0):
        return
    head.refitted, head.mistaken = labels * biased, False
    for table in range(len(counts.families)):
        if (table == watched.variable or _is_sensor(counts, table, watched.variable)) and not _lift(counts, table):
            head.refitted = labels  # so that it is lifted once it learns again
    if not biased or not _gather(counts, selection, watched):
        return
    tried, steps_to_a_case = _try_accounts(sample), _steps_to_a_case(selection, watched, sparse)
    dispersion, standing = _sift(sample, tried, steps_to_a_case)
    head.mistaken = standing == _REFUTED
    excess = (dispersion - BORNE_OUT * steps_to_a_case) * shape.patterns * shape.states
    apart = _span(sample, tried)
    one_sided = head.verdict == ONE_SIDED  # such labels leave too much open to be overruled without proof
    if standing == _STANDING and (one_sided or not certain or (excess > 0 and apart <= CONTRARY)):
        return
    _bootstrap(sample, tried)
    most = shape.steps / max(excess, TINY)  # a graph that misses by G nats in n steps is no better than n / G cases
    if family.first_parent == family.end_parent and not one_sided:
        _set_row(counts, sample, watched.variable, 0, 0, dispersion, most, standing)
        derive_table(counts, watched.variable)
    for sensor in range(shape.sensors):
        for state in range(shape.states):
            _set_row(counts, sample, sample.sensors[sensor], state, sample.start[sensor], dispersion, most, standing)
        derive_table(counts, sample.sensors[sensor])


@subkernel()
def _steps_to_a_case(selection: Selection, watched: Any, sparse: float) -> float:
    """The length of a run of labels, or if more, 1 + 4ρ / (1 − ρ) for patterns that are kept with a chance of ρ.

    That is twice what ρ itself adds, since a pattern changes with its quickest reading.
    """
    head, by_chance = selection.tallies[watched.row], 1.0
    for stratum in range(selection.feature_start[-2], selection.feature_start[-1]):
        by_chance -= (selection.strata[watched.row, stratum] / max(head.sparse, TINY)) ** 2
    return max(4 * by_chance * head.sparse / max(head.changes, 1.0) - 3, sparse / max(head.episodes, TINY), 1.0)


@subkernel()
def _is_sensor(counts: Counts, table: int, variable: int) -> bool:
    """Whether the variable is its only parent."""
    family = counts.families[table]
    return family.end_parent == family.first_parent + 1 and counts.parents[family.first_parent].variable == variable


@subkernel()
def _lift(counts: Counts, table: int) -> bool:
    """Take the fit out of a table. False if it has one, and is paused."""
    family, lifted = counts.families[table], False
    for key in range(family.first_key, family.end_key):
        for position in range(counts.place[key], counts.place[key] + family.size):
            if counts.cells[position].fitted and not is_learning(counts, table):
                return False
            lifted, counts.cells[position].fitted = lifted or counts.cells[position].fitted > 0, 0.0
    if lifted:
        derive_table(counts, table)
    return True


@subkernel(forceinline=False)
def _gather(counts: Counts, selection: Selection, watched: Any) -> bool:
    """Fill the sample, with the sensors of the pattern that have a reading in most steps. False for fewer than two."""
    sample, shape, strata = selection.sample, selection.sample.shape[0], selection.strata
    shape.states, shape.sensors, shape.patterns, shape.steps = counts.families[watched.variable].size, 0, 0, 0.0
    for table in range(len(counts.families)):
        heard = 0.0
        for stratum in range(selection.feature_start[table], selection.feature_start[table + 1]):
            heard += strata[watched.row, stratum]
        usual = 2 * heard > selection.tallies[watched.row].sparse
        if usual and selection.pattern_stride[table] and _is_sensor(counts, table, watched.variable):
            sample.sensors[shape.sensors] = table
            sample.start[shape.sensors + 1] = sample.start[shape.sensors] + counts.families[table].size
            shape.sensors += 1
    first = selection.feature_start[-2]
    for stratum in range(first, selection.feature_start[-1]):
        pattern = _place_of(counts, selection, stratum - first) if strata[watched.row, stratum] > TINY else -1
        if pattern >= 0:
            unlabelled = strata[watched.row, stratum]
            for state in range(shape.states):
                sample.seen[pattern, state] += strata[watched.row + 1 + state, stratum]
                unlabelled -= strata[watched.row + 1 + state, stratum]
            sample.seen[pattern, shape.states] += max(unlabelled, 0.0)
            shape.steps += strata[watched.row, stratum]
    return shape.sensors > 1 and shape.patterns > 1


@subkernel()
def _place_of(counts: Counts, selection: Selection, stored: int) -> int:
    """The sample's pattern for one of the strata's, added if it is new; negative if a sensor has no reading in it."""
    sample, shape = selection.sample, selection.sample.shape[0]
    for sensor in range(shape.sensors):
        table = sample.sensors[sensor]
        reading = stored // selection.pattern_stride[table] % (counts.families[table].size + 1) - 1
        if reading < 0:
            return reading
        sample.columns[shape.patterns, sensor] = sample.start[sensor] + reading
    for pattern in range(shape.patterns):
        same = True
        for sensor in range(shape.sensors):
            same &= sample.columns[pattern, sensor] == sample.columns[shape.patterns, sensor]
        if same:
            return pattern
    for label in range(shape.states + 1):
        sample.seen[shape.patterns, label] = 0.0
    shape.patterns += 1
    return shape.patterns - 1


@subkernel(forceinline=False)
def _try_accounts(sample: Sample) -> int:
    """Fit each kind of account, for each sensor or from each start that it has. Returns how many that makes."""
    tried = 0
    for kind in range(ACCOUNTS):
        for variant in range(sample.shape[0].sensors if kind in (READING, SENSOR) else STARTS if kind >= VOTES else 1):
            account, fit = sample.accounts[tried], sample.fits[SPARE_FITS + tried]
            account.kind, account.sensor = kind, variant
            begin(sample, fit, variant if kind >= VOTES else LABELLED, variant if kind == SENSOR else -1)
            account.deviance, account.groups = improve(sample, fit, account, 0)
            tried += 1
    return tried


@subkernel()
def _sift(sample: Sample, tried: int, steps_to_a_case: float) -> tuple[float, int]:
    """Let those accounts stand whose G / φ + 2 × groups (quasi-AIC) is near the least.

    Returns φ, the dispersion, and how the plain ones fare. Misfit that all accounts share tells for none. Labels that
    follow the belief are common, so where no simpler plain account stands, that by the pattern is excused its groups.
    """
    shape, accounts, least, best = sample.shape[0], sample.accounts[:tried], math.inf, math.inf
    for account in accounts:
        least = min(least, account.deviance)
    dispersion, standing = max(least / (shape.patterns * shape.states), steps_to_a_case), _REFUTED
    # A wrong graph is no chance, and some accounts can bend to it. Then a plain one falls only for twice the misfit.
    benefit = max(1 - BORNE_OUT * steps_to_a_case / dispersion, 0.0) * shape.patterns * shape.states
    for account in accounts:
        best = min(best, account.deviance / dispersion + 2 * account.groups)
    for account in accounts:
        groups = min(account.groups, 2 * shape.states + 2) if account.kind == PATTERN else account.groups
        behind, plain = account.deviance / dispersion + 2 * groups - best - MARGIN, account.kind <= PATTERN
        account.stands = behind <= benefit * plain and not (standing == _STANDING and account.kind == PATTERN)
        # The account by the pattern bends too, so it is given this doubt only where the graph is seen to be wrong.
        doubted = account.deviance <= BENDING * least and (account.kind != PATTERN or benefit > 0)
        if plain and (account.stands or doubted):
            standing = min(standing, _STANDING if account.stands else _DOUBTED)
    return dispersion, standing


@subkernel(forceinline=False)
def _span(sample: Sample, tried: int) -> float:
    """Each cell's lowest and highest fit, of the accounts that stand. Returns the widest distance."""
    fits, apart = sample.fits, 0.0
    for state in range(sample.shape[0].states):
        for column in range(sample.start[sample.shape[0].sensors]):
            low, high = 1.0, 0.0
            for number in range(tried):
                if sample.accounts[number].stands:
                    p = fits[SPARE_FITS + number, state, column]
                    low, high = min(low, p), max(high, p)
            fits[_LOW, state, column], fits[_HIGH, state, column], apart = low, high, max(apart, high - low)
    return apart


@subkernel(forceinline=False)
def _bootstrap(sample: Sample, tried: int) -> None:
    """Each cell's variance, as a mean over the accounts that stand."""
    fits, shaken = sample.fits.reshape(len(sample.fits), -1), 0
    for number in range(tried):
        fit = fits[SPARE_FITS + number]
        for shake in range(1, 1 + SHAKES * sample.accounts[number].stands):
            for cell in range(len(fit)):
                fits[_SHAKEN, cell] = fit[cell]
            improve(sample, sample.fits[_SHAKEN], sample.accounts[number], shake)
            shaken += 1
            for cell in range(len(fit)):
                square = (fits[_SHAKEN, cell] - fit[cell]) ** 2
                fits[_VARIANCE, cell] = (fits[_VARIANCE, cell] * (shaken - 1) + square) / shaken


@subkernel(forceinline=False)
def _set_row(
    counts: Counts, sample: Sample, table: int, row: int, first: int, dispersion: float, most: float, standing: int
) -> None:
    """To the Dirichlet that lies midway between the accounts, with variance φ × theirs + (half their distance)².

    It is worth no more than the row's labels, or than `most`. That can be so little that the default prior would
    pull the mean, so it counts among it. A counted row that is not ruled out is one of the accounts.
    """
    family, fits = counts.families[table], sample.fits
    key = family.first_key + row
    if not (is_learning(counts, table) and counts.keys[key].serves == key and counts.place[key]):
        return
    cells = counts.cells[counts.place[key] : counts.place[key] + family.size]
    counted, counted_total = counts.theta[counts.keys[key].first_cell :], counts.total[counts.keys[key].row]
    kept = standing != _REFUTED
    for state in range(family.size if standing == _STANDING else 0):  # weights failed, if far from their own account
        at = (row, first + state) if first else (state, 0)
        kept &= fits[_LOW][at] - CONTRARY / 2 < counted[state] < fits[_HIGH][at] + CONTRARY / 2
    total = variance = squares = labels = counted_variance = apart = 0.0
    others = counts.keys[key].strength * counts.keys[key].stated  # what the row has beside the fit
    for state in range(family.size):
        at = (row, first + state) if first else (state, 0)
        low, high = fits[_LOW][at], fits[_HIGH][at]
        if kept:
            low, high = min(low, counted[state]), max(high, counted[state])
        cells[state].fitted = (low + high) / 2
        total, squares = total + cells[state].fitted, squares + cells[state].fitted ** 2
        variance, apart = variance + dispersion * fits[_VARIANCE][at], apart + (high - low) ** 2 / 4
        counted_variance += counted[state] * (1 - counted[state]) / (counted_total + 1)
        labels, others = labels + cells[state].steps, others + cells[state].single + cells[state].partial_single
    spread = 1 - squares / total**2
    worth = min(spread / (variance + apart + TINY) - 1, labels, most)
    if kept:
        worth = min(worth, spread / (counted_variance + apart + TINY) - 1 - others)
    prior = 0.0 if counts.keys[key].stated else counts.keys[key].strength / family.size
    for cell in cells:
        cell.fitted = max(worth * cell.fitted / total - prior, TINY)
