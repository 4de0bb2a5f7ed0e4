"""Noticing that a row no longer describes the world, and letting it learn again.

Each cell has a CUSUM test (Page, 1954) of its row against one that gives the cell's state `SHIFT` more of the
probability. Steps enter as the effective cases that they are, and no one run is evidence enough, however long it lasts.
"""

import math
from typing import Any

from agentd.kernel import subkernel
from agentd.learning.counts import CALM, Counts, report
from agentd.learning.fading import shrink
from agentd.model.variable import NONE

DRIFT = 0  # the kind of event

SHIFT = 0.3
ALARM = 18.0  # nats: a steady cell reaches this at most once in e¹⁸, 65 million, independent cases
MOST_A_CASE = 3.0  # nats
MOST_A_RUN = 3.0  # effective cases
SETTLED = 10.0  # effective cases before a row is tested
KEPT = 4.0  # cases after it is widened
GROWTH = 1 / 128  # the test takes a settled row's d and θ anew when it may have grown by this much,
LONGEST_LEASE = 64.0  # or after this many steps

_LOG_REST = math.log(1 - SHIFT)


@subkernel()
def watch(counts: Counts, variable: int, combination: int, state: int, run: Any, length: int) -> bool:
    """Test steps that follow an open run, against their row as it is without them. True if it has drifted.

    For each state x: s_x = max(0, s_x + steps / d × log(1 − SHIFT + SHIFT [x is the state] / θ_x)). Only the evidence
    for a state is limited: by its run, and by its spell, since a state that outlasts its parents' makes many runs.
    """
    family = counts.families[variable]
    key = counts.keys[family.first_key + combination].serves
    row, first = counts.keys[key], counts.place[key]
    cell = counts.cells[first + state]
    if first == 0:
        return False
    for position in range(first, first + family.size):
        other = counts.cells[position]
        if other.surprise > 0 and position != first + state:
            other.surprise = max(other.surprise + _LOG_REST * length / other.dependence, 0.0)
    if cell.surprise < CALM and not _is_settled(counts.cells[first], row):
        return False
    most = MOST_A_RUN * cell.dependence
    before = run.mass if run.cell == combination * family.size + state else 0.0
    spell = run.spell if run.cell != NONE and run.cell % family.size == state else 0.0
    if before < most:
        gain = min(math.log(1 - SHIFT + SHIFT / max(cell.expected, 1e-9)), MOST_A_CASE)
        cell.surprise += gain * MOST_A_RUN * min(float(length), most - before) / (most + spell)
    return cell.surprise > ALARM


@subkernel()
def _is_settled(head: Any, row: Any) -> bool:
    return head.lease > 0 or max(SETTLED, row.strength) <= head.effective


@subkernel()
def renew_lease(counts: Counts, key: int) -> None:
    """After a row is derived. A step hardly moves a large one, which so need not be derived for the test's sake."""
    head = counts.cells[counts.place[key]]
    if head.lease <= 0:
        head.lease = min(max(head.effective - max(SETTLED, counts.keys[key].strength), 0.0) * GROWTH, LONGEST_LEASE)


@subkernel(forceinline=False)
def widen(counts: Counts, variable: int, key: int, time: float) -> None:
    """Report a row's drift, and shrink what it has learned to `KEPT` cases. The row is left to derive."""
    family = counts.families[variable]
    learned = 0.0
    for cell in counts.cells[counts.place[key] : counts.place[key] + family.size]:
        learned += cell.single + cell.partial_single + cell.weight + cell.partial
    factor = KEPT / max(learned, KEPT)
    for member in range(family.first_key, family.end_key):
        first = counts.place[member]
        if first and counts.keys[member].serves == key:
            shrink(counts, first, family.size, factor, 0.0)
            for cell in counts.cells[first : first + family.size]:
                cell.blocks = cell.surprise = 0.0
    report(counts, DRIFT, variable, key - family.first_key, time)
