"""`bins: auto`: bins that split and merge as numbers arrive.

The numbers are kept in narrow ranges, *slivers*, each with a count for every row. A number outside them all starts
another, one that grows heavy is split, and the lightest neighbours merge. The bins are runs of slivers, chosen anew as
cases add up. A variable's slivers are `normals.slivers[first_row : pooled + 1]`: its counts, and then the head.
"""

import math
from typing import Any

import numpy as np

from agentd.kernel import subkernel
from agentd.learning.gaussian.arrays import SLIVERS, Normals

COUNT = 0  # the plane of a row that is in use
LOW, HIGH, STARTS, STATUS = range(4)  # the planes of the head; STARTS is 1 where a sliver starts a bin after the first
USED, UNGROUPED = 0, 1  # in STATUS: the slivers, and the cases since the bins were last chosen

_HEAVY = 4 / SLIVERS  # of all cases
_REGROUP = 1 / 32  # of all cases
_BIN_COST = 2.0  # nats
_EDGE_COST = 4.0  # how much lighter two slivers must be to merge across an edge


@subkernel(forceinline=False)
def add_number(normals: Normals, node: Any, row: int, x: float, weight: float) -> None:
    own = normals.slivers[node.first_row : node.pooled + 1]
    head, at, total = own[-1], 0, 0.0
    while at < head[STATUS, USED] and head[HIGH, at] < x:
        at += 1
    if at == head[STATUS, USED] or x < head[LOW, at]:
        takes_start = 0 < at < head[STATUS, USED] and head[STARTS, at] == 1 and x >= _edge(head, at)
        _make_room(own, at, 0.0)
        head[LOW, at] = head[HIGH, at] = x
        head[STARTS, at], head[STARTS, at + 1] = takes_start, 0.0 if takes_start else head[STARTS, at + 1]
    normals.slivers[row, COUNT, at] += weight
    for sliver in range(int(head[STATUS, USED])):
        total += _mass(own, sliver)
    if head[LOW, at] < head[HIGH, at] and _mass(own, at) > _HEAVY * total:
        _split(own, at, x)
    while head[STATUS, USED] > SLIVERS - 3:
        _merge_lightest(own)
    head[STATUS, UNGROUPED] += weight
    if head[STATUS, UNGROUPED] >= _REGROUP * total:
        _regroup(normals, node, own)
    for each in range(node.first_row, node.pooled + 1):
        normals.dirty[each] = True


@subkernel(forceinline=False)
def remove_number(normals: Normals, node: Any, row: int, x: float, weight: float) -> None:
    """Splits may have shared its count out since, so what its own sliver lacks is taken from the nearest."""
    head, counts, at = normals.slivers[node.pooled], normals.slivers[row, COUNT], 0
    used = int(head[STATUS, USED])
    while at < used - 1 and head[HIGH, at] < x:
        at += 1
    head[STATUS, UNGROUPED] += weight
    for turn in range(2 * used):
        sliver = at - turn // 2 if turn % 2 == 0 else at + 1 + turn // 2
        if 0 <= sliver < used:
            taken = min(counts[sliver], weight)
            counts[sliver], weight = counts[sliver] - taken, weight - taken
    normals.dirty[row] = normals.dirty[node.pooled] = True


@subkernel(forceinline=False)
def bin_chance(normals: Normals, node: Any, row: int, x: float) -> tuple[float, float]:
    """log θ of a number's bin, and its variance (1 − θ) / θ (S + 1). Each of the bins starts with one count."""
    head, bins, count = normals.slivers[node.pooled], 1, 0.0
    inside = True
    for sliver in range(int(head[STATUS, USED])):
        if head[STARTS, sliver]:
            bins += 1
            inside = x >= _edge(head, sliver)
            count = 0.0 if inside else count
        count += normals.slivers[row, COUNT, sliver] if inside else 0.0
    total = bins + normals.fits[row].effective
    theta = min((1 + count * _worth(normals, row)) / total, 1.0)
    return math.log(theta), (1 - theta) / (theta * (total + 1))


@subkernel()
def _worth(normals: Normals, row: int) -> float:
    """What one of a row's cases counts for."""
    return normals.fits[row].effective / normals.fits[row].cases if normals.fits[row].cases > 0 else 1.0


@subkernel()
def _edge(head: np.ndarray, sliver: int) -> float:
    """Where a sliver's bin would start: halfway to the one before."""
    halfway = (head[HIGH, sliver - 1] + head[LOW, sliver]) / 2
    return halfway if halfway > head[HIGH, sliver - 1] else head[LOW, sliver]


@subkernel(forceinline=False)
def _mass(own: np.ndarray, sliver: int) -> float:
    mass = 0.0
    for row in range(len(own) - 1):
        mass += own[row, COUNT, sliver]
    return mass


@subkernel(forceinline=False)
def _make_room(own: np.ndarray, at: int, share: float) -> None:
    """Move the slivers from `at` on up by one. The new one takes a share of the counts of the one that was there."""
    for row in range(len(own)):
        for plane in range(STATUS if row == len(own) - 1 else 1):
            for sliver in range(int(own[-1, STATUS, USED]), at, -1):
                own[row, plane, sliver] = own[row, plane, sliver - 1]
        if row < len(own) - 1:
            own[row, COUNT, at] *= share
            own[row, COUNT, at + 1] *= 1 - share
    own[-1, STATUS, USED] += 1


@subkernel()
def _split(own: np.ndarray, at: int, x: float) -> None:
    """At the newest number, which on average has half the cases below it."""
    head = own[-1]
    _make_room(own, at, 0.5)
    head[HIGH, at] = x if x < head[HIGH, at] else np.nextafter(x, -np.inf)
    head[LOW, at + 1], head[STARTS, at + 1] = np.nextafter(head[HIGH, at], np.inf), 0.0


@subkernel()
def _merge_lightest(own: np.ndarray) -> None:
    head, used, at, least = own[-1], int(own[-1, STATUS, USED]), 0, math.inf
    for sliver in range(used - 1):
        cost = (_mass(own, sliver) + _mass(own, sliver + 1)) * (_EDGE_COST if head[STARTS, sliver + 1] else 1.0)
        if cost < least:
            at, least = sliver, cost
    head[HIGH, at], head[STATUS, USED] = head[HIGH, at + 1], used - 1
    if at > 0:
        head[STARTS, at] = max(head[STARTS, at], head[STARTS, at + 1])
    for row in range(len(own)):
        if row < len(own) - 1:
            own[row, COUNT, at] += own[row, COUNT, at + 1]
        for plane in range(STATUS if row == len(own) - 1 else 1):
            for sliver in range(at + 1, used):
                own[row, plane, sliver] = own[row, plane, sliver + 1]


@subkernel()
def _regroup(normals: Normals, node: Any, own: np.ndarray) -> None:
    """The bins that best predict the parents' states, by dynamic programming.

    A bin with n_r effective cases of each of R rows scores log (R − 1)! Π n_r! / (Σn + R − 1)!, less `_BIN_COST`.
    """
    head, rows, used = own[-1], len(own) - 1, int(own[-1, STATUS, USED])
    best, start, counts = normals.scratch[0], normals.scratch[1], normals.scratch[2]
    best[0] = 0.0
    for end in range(1, used + 1):
        best[end], head[STARTS, end - 1] = -math.inf, 0.0
        for row in range(rows):
            counts[row] = 0.0
        for first in range(end - 1, -1, -1):
            score, total = best[first] + math.lgamma(rows) - _BIN_COST, 0.0
            for row in range(rows):
                counts[row] += own[row, COUNT, first] * _worth(normals, node.first_row + row)
                score += math.lgamma(counts[row] + 1) if counts[row] else 0.0
                total += counts[row]
            score -= math.lgamma(total + rows)
            if score > best[end]:
                best[end], start[end] = score, first
    at = int(start[used])
    while at > 0:
        head[STARTS, at], at = 1.0, int(start[at])
    head[STATUS, UNGROUPED] = 0.0


def present_bins(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inner edges, and each row's cases by bin."""
    head = own[-1]
    starts = np.flatnonzero(head[STARTS, : int(head[STATUS, USED])])
    halfway = (head[HIGH, starts - 1] + head[LOW, starts]) / 2
    edges = np.where(halfway > head[HIGH, starts - 1], halfway, head[LOW, starts])
    return edges, np.add.reduceat(own[:-1, COUNT], np.append(0, starts), axis=1)
