"""Lends each frame its entity's own tables: the fleet's, but for the rows of the `per_entity` variables.

Such a row is Dirichlet(κ φ + n / d). What the entity brings to it, n / d and its unlikeness r, does not depend on the
fleet's tables, and is worked out for all frames beforehand. The fleet's row φ is taken as learning has left it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agentd.inference.posteriors import Posteriors
from agentd.kernel import kernel, subkernel
from agentd.learning.desk import Desk
from agentd.learning.frames import BELIEVE, Frames
from agentd.learning.loop import walk
from agentd.model.model import Model
from agentd.model.parameters import Parameters

LEAST_STRENGTH = 0.5


class Loans(NamedTuple):
    shared: Parameters
    own: Parameters  # written by `lend`
    row_start: np.ndarray  # by variable
    cell_start: np.ndarray  # by row
    variables: np.ndarray  # the `per_entity` ones, whose rows and cells the next two have side by side
    unlikeness: np.ndarray  # (frames, rows); 0 takes the fleet's row as it is
    cases: np.ndarray  # (frames, cells)
    progress: np.ndarray  # int64: the fleet's stamp when it was last copied; the frames and the beliefs done


def loans_of(model: Model, variables: Sequence[int], shared: Parameters, own: Parameters) -> Loans:
    """For no frames yet."""
    layout, nothing = model.layout, np.zeros((0, 0))
    starts = layout.row_start.astype(np.int64), layout.cell_start.astype(np.int64)
    return Loans(shared, own, *starts, np.array(variables, np.int64), nothing, nothing, np.array([-1, 0, 0]))


@kernel(_nrt=False)
def lend(loans: Loans, frame: int) -> None:
    """With S the strength of the fleet's row, its doubt adds to the entity's: 1 / (κ + 1) = r + (1 − r) / (S + 1)."""
    shared, own, at_row, at_cell = loans.shared, loans.own, 0, 0
    own.stamp[-1] += 1
    _follow_fleet(loans)
    for variable in loans.variables:
        own.stamp[variable] = own.stamp[-1]
        for row in range(loans.row_start[variable], loans.row_start[variable + 1]):
            first, size = loans.cell_start[row], loans.cell_start[row + 1] - loans.cell_start[row]
            strength, r = shared.total[row], loans.unlikeness[frame, at_row]
            cases = loans.cases[frame, at_cell : at_cell + size]
            at_row, at_cell = at_row + 1, at_cell + size
            if math.isinf(strength):
                continue
            total = borrowed = max(1 / (r + (1 - r) / (strength + 1)) - 1, min(LEAST_STRENGTH, strength))
            for state in range(size):
                total += cases[state]
            own.total[row] = total
            for state in range(size):
                own.theta[first + state] = (borrowed * shared.theta[first + state] + cases[state]) / total


@subkernel()
def _follow_fleet(loans: Loans) -> None:
    """Copy the tables that have been edited since the last time."""
    shared, own, copied = loans.shared, loans.own, loans.progress[0]
    for variable in range(len(loans.row_start) - 1 if shared.stamp[-1] != copied else 0):
        if shared.stamp[variable] > copied:
            own.stamp[variable] = own.stamp[-1]
            first, end = loans.row_start[variable], loans.row_start[variable + 1]
            for row in range(first, end):
                own.total[row] = shared.total[row]
            for cell in range(loans.cell_start[first], loans.cell_start[end]):
                own.theta[cell] = shared.theta[cell]
    loans.progress[0] = shared.stamp[-1]


@kernel(_nrt=False)
def walk_on_loan(desk: Desk, frames: Frames, out: Posteriors, loans: Loans) -> int:
    """`walk`, a frame at a time from `loans.progress` on. Stops, and can be called again, where that wants a plan."""
    progress = loans.progress
    while progress[1] < len(frames.kind):
        at, answered = slice(progress[1], progress[1] + 1), slice(progress[2], len(out.p))
        lend(loans, progress[1])
        frame = Frames(
            frames.kind[at], frames.entity[at], frames.step[at], frames.length[at], frames.time[at],
            frames.readings[at], frames.labels[at], frames.likelihood[at], frames.chance[at],
        )  # fmt: skip
        wanted = walk(desk, frame, Posteriors(out.p[answered], out.variance[answered], out.log_evidence[answered]))
        if wanted:
            return wanted
        progress[1], progress[2] = progress[1] + 1, progress[2] + (frame.kind[0] == BELIEVE)
    return 0
