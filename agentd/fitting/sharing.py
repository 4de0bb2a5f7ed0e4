"""Finds rows of a table that can share their counts: a parent that matters only in some states of the others.

Boutilier, Friedman, Goldszmidt and Koller, "Context-specific independence in Bayesian networks", 1996. The search is
among the trees that an agent file can write: a level for each parent, `"*"` for pooled states, and early leaves.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from agentd.fitting.bayesian_score import row_scores
from agentd.model.table import Table
from agentd.model.variable import Variable

FOLDS = 5
ROW_COST = 1.0  # nats: the prior's preference for fewer rows, since there are many ways to have more


class Tree(NamedTuple):
    score: float
    row_of: np.ndarray
    rows: int


def share_rows(variable: Variable, counts: np.ndarray) -> Variable:
    """The variable with default priors on shared rows, and its parents in the order that shares best.

    `counts` has an axis for each parent, and then one for the states. Among so many trees one always fits few cases
    well, so no rows are shared unless the search also predicts cases that it was not shown.
    """
    if not _predicts_better(counts):
        return replace(variable, table=Table.default(counts.shape[:-1], len(variable.states)))
    tree, order = _search(counts)
    table = replace(Table.default((tree.rows,), len(variable.states)), row_of=tree.row_of)
    return replace(variable, parents=tuple(variable.parents[axis] for axis in order), table=table)


def _predicts_better(counts: np.ndarray) -> bool:
    """Than a row for each combination, in cross-validation."""
    dealt = np.random.default_rng(0).multinomial(counts.round().astype(np.int64), np.full(FOLDS, 1 / FOLDS))
    gain = 0.0
    for held in np.moveaxis(dealt, -1, 0):
        tree, order = _search(shown := dealt.sum(axis=-1) - held)
        plain, rows = shown.transpose(*order, -1), np.zeros((tree.rows, counts.shape[-1]))
        np.add.at(rows, tree.row_of, plain)
        gain += (held.transpose(*order, -1) * (_log_p(rows)[tree.row_of] - _log_p(plain))).sum()
    return gain > -1e-9


def _log_p(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 1) / (counts + 1).sum(axis=-1, keepdims=True))


def _search(counts: np.ndarray) -> tuple[Tree, list[int]]:
    """The best tree, and the order of the parents in it."""
    axes = range(counts.ndim - 1)
    alone = [row_scores(counts.sum(axis=tuple(set(axes) - {axis}))).sum() for axis in axes]
    ranked = sorted(axes, key=lambda axis: -alone[axis])
    orders = [[first, *(axis for axis in ranked if axis != first)] for first in ranked] or [[]]
    return max(((_tree(counts.transpose(*order, -1)), order) for order in orders), key=lambda each: each[0].score)


def _tree(counts: np.ndarray) -> Tree:
    """The best of one row for all, the first parent ignored, and the first parent told apart."""
    shape, total = counts.shape[:-1], counts.reshape(-1, counts.shape[-1]).sum(axis=0)
    leaf = Tree(float(row_scores(total)) - ROW_COST, np.zeros(shape, np.int32), 1)
    if not shape or np.count_nonzero(total) < 2:
        return leaf
    pools = dict.fromkeys((tuple(range(len(counts))), _alike(counts), ()))
    return max(leaf, *(_split(counts, pool) for pool in pools), key=lambda tree: tree.score)


def _split(counts: np.ndarray, pool: tuple[int, ...]) -> Tree:
    """A subtree for the states in `pool` together, and one for each of the others."""
    groups = [[state] for state in range(len(counts)) if state not in pool] + ([list(pool)] if pool else [])
    score, row_of, rows = 0.0, np.empty(counts.shape[:-1], np.int32), 0
    for group in groups:
        below = _tree(counts[group].sum(axis=0))
        row_of[group] = below.row_of + rows
        score, rows = score + below.score, rows + below.rows
    return Tree(score, row_of, rows)


def _alike(counts: np.ndarray) -> tuple[int, ...]:
    """The states of the first parent that gain most from being pooled: the best pair, and whatever then adds to it."""

    def score(part: np.ndarray) -> float:
        rows = part.reshape(-1, part.shape[-1])
        return max(row_scores(rows).sum() - ROW_COST * len(rows), row_scores(rows.sum(axis=0)) - ROW_COST)

    apart = np.array([score(part) for part in counts])

    def gain(pool: tuple[int, ...]) -> float:
        return score(counts[list(pool)].sum(axis=0)) - apart[list(pool)].sum()

    pool: tuple[int, ...] = ()
    wider: list[tuple[int, ...]] = list(combinations(range(len(counts)), 2))
    while wider and gain(best := max(wider, key=gain)) > (gain(pool) if pool else 0):
        pool, wider = best, [tuple(sorted((*best, state))) for state in range(len(counts)) if state not in best]
    return pool
