"""Counts and past steps carried over to other bins. Merged bins add up, and a split one is shared out."""

import numpy as np

from agentd.learning.books import COUNTED, OF_THE_TALLY, Learned
from agentd.learning.counts import CELL
from agentd.learning.names import Axis, Family, misfit, states_now
from agentd.model.variable import NONE, bin_shares

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, however few


def rebinned(learned: Learned, family: Family) -> Learned | None:
    """The same counts under a family's bins; None if more than bins has changed."""
    now = {axis[0]: axis for axis in family}
    axes = [now[old[0]] if old[2] and old[0] in now and now[old[0]][2] else old for old in learned.family]
    if misfit(axes, family):
        return None
    for position, (old, new) in enumerate(zip(learned.family, axes, strict=True)):
        if old[2] != new[2]:
            shares = bin_shares(old[2], new[2])
            moved = _own(learned, shares) if position == len(axes) - 1 else _parents(learned, position, shares)
            learned = moved._replace(family=[*axes[: position + 1], *learned.family[position + 1 :]])
    return learned


def steps_now(old: Axis, new: Axis, states: np.ndarray, entities: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The states of past steps under an edited variable; NONE if its states are others.

    The runs in a split bin are dealt out in the shares that its counts were, each run whole.
    """
    if (places := states_now(old, new)) is not None:
        return np.append(places, NONE)[states]
    moved = np.full_like(states, NONE)
    if old[2] and new[2]:
        order = np.lexsort((steps, entities))
        starts = (np.diff(states[order], prepend=NONE) != 0) | (np.diff(entities[order], prepend=NONE) != 0)
        for state, ends in enumerate(bin_shares(old[2], new[2]).cumsum(axis=1)):
            own = states[order] == state
            lots = (0.5 + _GOLDEN * (starts[own].cumsum() - 1)) % 1
            moved[order[own]] = np.searchsorted(ends / ends[-1], lots, side="right")
    return moved


def _own(learned: Learned, shares: np.ndarray) -> Learned:
    """What was found about the labels of its old states does not hold for the new."""
    cells = np.zeros((len(learned.cells), shares.shape[1]), CELL)
    for field in COUNTED:
        if field in OF_THE_TALLY:
            cells[field][:, 0] = learned.cells[field][:, 0]
        else:
            cells[field] = learned.cells[field] @ shares
    return learned._replace(cells=cells, blocks=shares.T @ learned.blocks, labels=learned.labels[:0])


def _parents(learned: Learned, position: int, shares: np.ndarray) -> Learned:
    """A tally goes, in part, to each combination that its parent's old bin overlaps."""
    sizes = [len(axis[1]) for axis in learned.family[:-1]]
    states = np.array(np.unravel_index(learned.combinations, sizes))
    tallies, new_states = shares[states[position]].nonzero()
    share, states, cells = shares[states[position, tallies], new_states], states[:, tallies], learned.cells[tallies]
    states[position], sizes[position] = new_states, shares.shape[1]
    for field in COUNTED:
        cells[field] *= share[:, None]
    return learned._replace(
        combinations=np.ravel_multi_index(tuple(states), sizes), cells=cells,
        blocks=learned.blocks[tallies] * share[:, None, None],
    )  # fmt: skip
