"""The marginal likelihood of a graph: the probability of the cases, with the tables integrated out.

Cooper and Herskovits, "A Bayesian method for the induction of probabilistic networks from data", 1992.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from agentd.fitting.cases import Cases
from agentd.fitting.counts import family_cells
from agentd.kernel import kernel, subkernel

MAX_FAMILY_CELLS = 200_000


def row_scores(counts: np.ndarray, prior: np.ndarray | float = 1.0) -> np.ndarray:
    """log [Γ(Σα) / Γ(Σα + ΣN) · Π_x Γ(α_x + N_x) / Γ(α_x)] of each row; the last axis has the states."""
    prior = np.broadcast_to(prior, counts.shape)
    total = prior.sum(axis=-1)
    cells = (gammaln(prior + counts) - gammaln(prior)).sum(axis=-1)
    return cells + gammaln(total) - gammaln(total + counts.sum(axis=-1))


class _Columns(NamedTuple):
    """Cases, with the rows in which each variable is not in its usual state. Only those need counting."""

    states: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    usual: np.ndarray  # by variable
    others: np.ndarray  # uint32 rows, variable after variable
    start: np.ndarray  # of each variable in `others`

    @classmethod
    def of(cls, cases: Cases) -> "_Columns":
        usual = np.array([np.bincount(np.maximum(own[:1000], 0), minlength=1).argmax() for own in cases.states])
        others = [
            np.flatnonzero(own != state).astype(np.uint32)
            for own, state in zip(cases.states, usual.tolist(), strict=True)
        ]
        start = np.cumsum([0, *map(len, others)])
        return cls(cases.states, cases.sizes, cases.weights, usual, np.concatenate(others), start)


class Gains:
    """What one more parent adds to a family's log marginal likelihood, with one prior count a state. It remembers.

    Both sides of a gain are taken on the cases that have the larger family whole, so missing values favour neither.
    Steps that persist count as 1 / d of a case, with d = (1 + ρρ') / (1 − ρρ') for the two ends of the arc (Bartlett).
    """

    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self._known: dict[tuple[int, frozenset[int]], np.ndarray] = {}
        self._room = np.zeros(3 * MAX_FAMILY_CELLS)
        self._columns = _Columns.of(cases)

    def of(self, child: int, parents: Iterable[int], candidates: Sequence[int] | np.ndarray) -> np.ndarray:
        """A gain for each candidate; −inf where the table would have more than `MAX_FAMILY_CELLS` cells."""
        cases, key = self.cases, (child, frozenset(parents))
        if key not in self._known:
            self._known[key] = np.full(len(cases.sizes), np.nan)
        known = self._known[key]
        gains = known[candidates]
        if not np.isnan(gains).any():
            return gains
        new = np.asarray(candidates, np.int64)[np.isnan(gains)]
        cells = math.prod(cases.sizes[[child, *key[1]]].tolist())
        known[new] = -np.inf
        if len(new := new[cases.sizes[new] <= MAX_FAMILY_CELLS // cells]):
            both = cases.persistence[child] * cases.persistence
            family = family_cells(cases, child, list(key[1]))
            shape = cells, int(cases.sizes[child])
            worth = (1 - both) / (1 + both)
            _gains(family, *shape, self._columns, worth, new, self._room, known)
        return known[candidates]

    def of_present(self, child: int, parents: Iterable[int], parent: int) -> float:
        """The gain of one of the parents, beside the others."""
        return float(self.of(child, set(parents) - {parent}, [parent])[0])


@kernel(_nrt=False)
def _gains(
    family: np.ndarray, cells: int, size: int, columns: _Columns, worth: np.ndarray, candidates: np.ndarray,
    room: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """out[z] = Σ_rows s(N[z, u]) − Σ_rows s(Σ_z N[z, u]), with s(N) = log [(r − 1)! Π_x N_x! / (ΣN + r − 1)!]."""
    whole, room = room[:cells], room[cells:]
    for cell in range(cells):
        whole[cell] = 0.0
    for row in range(len(family)):
        if family[row] >= 0:
            whole[np.uint64(family[row])] += columns.weights[row]
    for candidate in candidates:
        split = cells * columns.sizes[candidate]
        _count(family, whole, columns, candidate, room)
        gain = 0.0
        for first in range(0, split + cells, size):
            total = score = 0.0
            for cell in range(first, first + size):
                if room[cell] > 0:
                    total += room[cell] * worth[candidate]
                    score += math.lgamma(room[cell] * worth[candidate] + 1)
            if total > 0:
                score += math.lgamma(size) - math.lgamma(total + size)
                gain += score if first < split else -score
        out[candidate] = gain


@subkernel()
def _count(family: np.ndarray, whole: np.ndarray, columns: _Columns, candidate: int, room: np.ndarray) -> None:
    """N[z, u] for each state z, and after them Σ_z N[z, u]. The usual state's are what the others leave of `whole`."""
    cells, size, states = len(whole), columns.sizes[candidate], columns.states[candidate]
    usual, sums = columns.usual[candidate] * cells, size * cells
    for cell in range(sums + cells):
        room[cell] = 0.0
    for row in columns.others[columns.start[candidate] : columns.start[candidate + 1]]:
        if family[row] >= 0:  # a missing value is counted where the sums will be
            room[np.uint64((size if states[row] < 0 else states[row]) * cells + family[row])] += columns.weights[row]
    for cell in range(cells):
        left = room[sums + cell] = whole[cell] - room[sums + cell]
        for state in range(size):
            left -= room[state * cells + cell]
        room[usual + cell] = left
