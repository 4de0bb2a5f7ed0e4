"""From tallies to the Normal-Inverse-Gamma posterior of each row's regression.

A prior is a number of imagined cases, so all is one matrix of moments. With n cases, p numeric parents u and residual
sum of squares R, the next number is Student's t with ν = n − p − 1 and squared scale s² (1 + h), where s² = R / ν and
h = 1 / n + (u − ū)ᵀ S_uu⁻¹ (u − ū).
"""

import math
from typing import Any

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.counts import TINY
from agentd.learning.gaussian.arrays import BLOCKS, SINGLE, STEPPED, Normals

LEAST_FREEDOM = 3  # below it, a t has no finite variance
CERTAIN = 1e300  # the cases that a fixed row is worth
_LEAST_NOISE, _RIDGE = 1e-9, 1e-12  # of the pooled variance: a constant still has a density, and a slope
_SURE_DEPENDENCE = 2.0  # 16 independent blocks give a d above it by chance once in ten times


@kernel(_nrt=False)
def fit(normals: Normals, number: int) -> None:
    """Fit every row of one Gaussian."""
    node = normals.nodes[number]
    scaled = normals.moments[node.pooled, SINGLE, 0, 0] > node.width + 0.5
    node.ready = scaled or normals.fits[node.first_row].strength > 0
    for row in range(node.first_row, node.pooled):
        own, single, stepped = (
            normals.fits[row],
            normals.moments[row, SINGLE, 0, 0],
            normals.moments[row, STEPPED, 0, 0],
        )
        d = 1.0
        if math.isinf(own.strength) or not (scaled or (own.strength and node.width == 1)):
            _take_stated(normals, node, row)
        else:
            for again in range(2):
                _solve(normals, node, row, d)
                if again or stepped <= 1:
                    break
                d = _dependence(normals, node.width, row)
        own.cases, own.effective = single + stepped, single + stepped / d


@subkernel(forceinline=False)
def merge(into: np.ndarray, other: np.ndarray, share: float, width: int) -> None:
    """Add a share of other moments (Chan, Golub and LeVeque, 1979). A negative share takes them out."""
    added = share * other[0, 0]
    total = into[0, 0] + added
    if added < 0 and total <= -TINY * added:
        blank(into)
    if not added or total <= -TINY * added:
        return
    for i in range(1, width + 1):
        for j in range(1, width + 1):
            apart = (other[0, i] - into[0, i]) * (other[0, j] - into[0, j])
            into[i, j] += share * other[i, j] + apart * into[0, 0] * added / total
    for i in range(1, width + 1):
        into[0, i] += (other[0, i] - into[0, i]) * (added / total)
    into[0, 0] = total


@subkernel(forceinline=False)
def blank(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@subkernel()
def _take_stated(normals: Normals, node: Any, row: int) -> None:
    own, swept, stated = normals.fits[row], normals.swept[row], normals.stated[row]
    blank(swept)
    own.total = min(max(own.strength, node.width + LEAST_FREEDOM), CERTAIN)
    own.freedom, own.noise, swept[0, 1] = own.total - node.width, stated[0] ** 2, stated[1]
    for i in range(2, node.width + 1):
        swept[1, i] = stated[i]


@subkernel()
def _solve(normals: Normals, node: Any, row: int, d: float) -> None:
    """A row that is not stated borrows from the pooled row only the cases that it lacks for `LEAST_FREEDOM`."""
    own, swept, pooled = normals.fits[row], normals.swept[row], normals.moments[node.pooled, SINGLE]
    width, least = node.width, node.width + LEAST_FREEDOM
    blank(swept)
    if own.strength:
        _imagine(swept, normals.stated[row], pooled, max(own.strength, least), width)
    merge(swept, normals.moments[row, SINGLE], 1.0, width)
    merge(swept, normals.moments[row, STEPPED], 1 / d, width)
    seen = max(pooled[0, 0], TINY)
    merge(swept, pooled, max(least - swept[0, 0], 0.0) / seen, width)
    for i in range(2, width + 1):
        ridge = swept[0, 0] * _floor(pooled[i, i] / seen, pooled[0, i], _RIDGE)
        _sweep(swept, i, max(swept[i, i], 0.0) + ridge, width)
    own.total, own.freedom = swept[0, 0], swept[0, 0] - width
    floor = _floor(pooled[1, 1] / seen, pooled[0, 1], _LEAST_NOISE)
    own.noise = max(swept[1, 1] / own.freedom, min(floor, normals.stated[row, 0] ** 2) if own.strength else floor)


@subkernel()
def _floor(variance: float, mean: float, share: float) -> float:
    return max(share * variance, (1e-12 * mean) ** 2, 1e-100)


@subkernel()
def _imagine(moments: np.ndarray, stated: np.ndarray, pooled: np.ndarray, cases: float, width: int) -> None:
    """The cases that a stated row stands for: on its line, with parents spread as they have been seen."""
    moments[0, 0], moments[0, 1], moments[1, 1] = cases, stated[1], stated[0] ** 2 * (cases - width)
    for i in range(2, width + 1):
        moments[0, i] = pooled[0, i]
        moments[0, 1] += stated[i] * pooled[0, i]
        for j in range(2, width + 1):
            moments[i, j] = pooled[i, j] * cases / pooled[0, 0]
            moments[1, i] += stated[j] * moments[i, j]
        moments[i, 1] = moments[1, i]
        moments[1, 1] += stated[i] * moments[1, i]


@subkernel()
def _sweep(matrix: np.ndarray, k: int, pivot: float, width: int) -> None:
    """The sweep operator. Swept on all parents, the scatter holds R at (1, 1), the slopes beside it, and −S_uu⁻¹."""
    for i in range(1, width + 1):
        for j in range(1, width + 1):
            if i != k and j != k:
                matrix[i, j] -= matrix[i, k] / pivot * matrix[k, j]
    for i in range(1, width + 1):
        matrix[i, k] = matrix[k, i] = matrix[i, k] / pivot
    matrix[k, k] = -1 / pivot


@subkernel()
def loading(swept: np.ndarray, i: int) -> float:
    """What entry i of z, counted from 1, adds to the residual."""
    return 1.0 if i == 1 else -swept[1, i]


@subkernel()
def _dependence(normals: Normals, width: int, row: int) -> float:
    """d: how many of a row's n steps are worth one case. With residuals e of variance σ², it is the larger of

    (1 + ρ) / (1 − ρ),  ρ = (pairs − jumps / 2σ²) / n      from each entity's consecutive steps
    g / (g − 3) · Σ_blocks (Σe)² / nσ²                     from g blocks, for what drifts or is shared by entities
    """
    moments, swept, series = normals.moments[row, STEPPED], normals.swept[row], normals.series[row]
    n, squares, by_blocks = moments[0, 0], 0.0, 0.0
    for i in range(1, width + 1):
        for j in range(1, width + 1):
            squares += loading(swept, i) * moments[i, j] * loading(swept, j)
    if squares <= 0:
        return max(n / max(n - series.pairs, 1.0), 1.0)
    for block in range(BLOCKS):
        sums, residual = normals.blocks[row, block], 0.0
        for i in range(1, width + 1):
            residual += loading(swept, i) * (sums[i] - sums[0] * moments[0, i])
        by_blocks += residual * residual
    d_block = by_blocks / squares * series.used / (series.used - 3) if series.level else 0.0
    rho = min(max(series.pairs / n - series.jumps / (2 * squares), 0.0), 1 - TINY)
    return min(max((1 + rho) / (1 - rho), d_block if d_block > _SURE_DEPENDENCE else 1.0), n)
