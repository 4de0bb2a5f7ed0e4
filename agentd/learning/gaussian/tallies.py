"""The Gaussians' walk through the frames. They learn from observed values alone, so it can go ahead of the tables'."""

import math
from typing import Any, NamedTuple

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.ageing import compiled_clock_at, step_weights
from agentd.learning.counts import TINY
from agentd.learning.frames import CASE, FORGET, LATE, PASS, STEPS, Frames, state_in
from agentd.learning.gaussian.arrays import BLOCKS, SINGLE, SLIVERS, STEPPED, Normals
from agentd.learning.gaussian.fit import fit, loading, merge
from agentd.learning.gaussian.slivers import COUNT, add_number, remove_number
from agentd.learning.gaussian.weighing import Joint, weigh
from agentd.learning.policy import EPOCHS
from agentd.model.variable import NONE


class Walk(NamedTuple):
    step: float  # seconds; 0 where every message is a step
    epoch: float  # the seconds between two fadings; 0 for none
    learning: np.ndarray  # bool, by node
    pooling: bool  # false for steps of the past, which the pooled rows have had
    sign: float  # −1 to take such steps out
    receipts: np.ndarray  # by frame and node, or no rows: where the steps' block starts
    case: np.ndarray  # the moments of the case at hand

    next_step: np.ndarray  # by entity
    last_numbers: np.ndarray  # by entity and node
    last_rows: np.ndarray  # by entity and node, from its first: the row that the step before entered, or NONE
    dirty: np.ndarray


@kernel(_nrt=False)
def walk(normals: Normals, joint: Joint, at: Walk, frames: Frames) -> bool:
    """Weigh each frame's numbers, in place, and then learn from them. Tells whether any Gaussian has changed."""
    changed = False
    for frame in range(len(frames.kind)):
        kind, entity, time = frames.kind[frame], frames.entity[frame], frames.time[frame]
        for number in range(len(normals.nodes) if at.epoch and not math.isnan(time) else 0):
            if at.learning[number] and _fade(normals, normals.nodes[number], time, at.epoch):
                fit(normals, number)
                changed = True
        if kind not in (LATE, FORGET):
            weigh(normals, joint, frames.readings[frame], frames.likelihood[frame])
        for number in range(len(normals.nodes) if kind in (STEPS, CASE, PASS, FORGET) else 0):
            row = NONE
            if kind in (STEPS, CASE) and at.learning[number] and _read_case(normals, joint, at.case, number):
                row, changed = _count(normals, at, frames, frame, number), True
                fit(normals, number)
            if kind != CASE:
                at.last_rows[entity, number] = row
        if kind in (STEPS, PASS, FORGET):
            at.next_step[entity], at.dirty[entity] = frames.step[frame] + frames.length[frame], True
            for number in range(len(normals.nodes)):
                at.last_numbers[entity, number] = joint.numbers[number]
    return changed


@subkernel()
def _read_case(normals: Normals, joint: Joint, case: np.ndarray, number: int) -> bool:
    """False unless the Gaussian and its numeric parents all have readings."""
    whole, case[0, 0] = True, 1.0
    for i in range(normals.nodes[number].width):
        case[0, 1 + i] = joint.numbers[normals.members[number, i]]
        whole &= not math.isnan(case[0, 1 + i])
    return whole


@subkernel()
def _count(normals: Normals, at: Walk, frames: Frames, frame: int, number: int) -> int:
    """Add the case to the pooled row, and to its own if its discrete parents are known. Returns that one, or NONE."""
    receipt = at.receipts[frame, number] if len(at.receipts) else math.nan
    if at.sign < 0 and math.isnan(receipt):
        return NONE
    node, stepped = normals.nodes[number], frames.kind[frame] == STEPS
    length = frames.length[frame] if stepped else 1
    newest, weight = step_weights(at.step, at.epoch, normals.series[node.pooled].clock, frames.time[frame], length)
    newest, weight = at.sign * newest, at.sign * weight
    merge(normals.moments[node.pooled, SINGLE], at.case, weight * at.pooling, node.width)
    normals.dirty[node.pooled], combination = True, 0
    for position in range(node.first_axis, node.end_axis):
        axis = normals.axes[position]
        state = state_in(frames, frame, axis.variable)
        if state < 0:
            return NONE
        combination += axis.stride * state
    row, entity = normals.row_of[node.own_rows + combination], frames.entity[frame]
    if math.isinf(normals.fits[row].strength):
        return NONE
    merge(normals.moments[row, STEPPED if stepped else SINGLE], at.case, weight, node.width)
    normals.dirty[row] = True
    if node.auto and at.sign < 0:
        remove_number(normals, node, row, at.case[0, 1], -weight)
    elif node.auto:
        add_number(normals, node, row, at.case[0, 1], weight)
    if stepped:
        series, jump = normals.series[row], 0.0
        series.pairs += weight - newest
        if at.last_rows[entity, number] == row - node.first_row and at.next_step[entity] == frames.step[frame]:
            for i in range(1, node.width + 1):
                before = at.last_numbers[entity, normals.members[number, i - 1]]
                jump += loading(normals.swept[row], i) * (at.case[0, i] - before)
            series.pairs += newest
            series.jumps += newest * jump * jump
        is_new = math.isnan(receipt)
        block = series.used if is_new else int(receipt) >> series.level
        amount = weight / math.sqrt(max(abs(newest), TINY))  # blocks fade by the root
        for i in range(node.width + 1):
            normals.blocks[row, min(block, BLOCKS - 1), i] += amount * at.case[0, i]
        if is_new and len(at.receipts):
            at.receipts[frame, number] = block << series.level
        _fill_block(normals.blocks[row], series, length * is_new, node.width)
    return row - node.first_row


@subkernel()
def _fill_block(blocks: np.ndarray, series: Any, length: int, width: int) -> None:
    """Note new steps in the open block. When all blocks are full, neighbours are joined."""
    series.filled += length
    if series.filled >> series.level:
        series.used, series.filled = series.used + 1, 0
    if series.used == BLOCKS:
        series.used, series.level = BLOCKS // 2, series.level + 1
        for block in range(BLOCKS):
            for i in range(width + 1):
                blocks[block, i] = blocks[2 * block, i] + blocks[2 * block + 1, i] if block < BLOCKS // 2 else 0.0


@subkernel()
def _fade(normals: Normals, node: Any, time: float, epoch: float) -> bool:
    """Fade to the end of a time's epoch, unless it has. Blocks enter d squared, so they fade by the factor's root."""
    pooled, clock = normals.series[node.pooled], compiled_clock_at(time, epoch)
    if pooled.clock and clock <= pooled.clock:
        return False
    factor = 2.0 ** ((pooled.clock - clock) / (epoch * EPOCHS)) if pooled.clock else 1.0
    pooled.clock = clock
    for row in range(node.first_row, node.pooled + 1):
        normals.series[row].pairs *= factor
        normals.series[row].jumps *= factor
        normals.dirty[row] = True
        for sliver in range(SLIVERS if node.auto and row < node.pooled else 0):
            normals.slivers[row, COUNT, sliver] *= factor
        for i in range(node.width + 1):
            for kind in range(2):
                for j in range(node.width + 1 if i else 1):
                    normals.moments[row, kind, i, j] *= factor
            for block in range(BLOCKS):
                normals.blocks[row, block, i] *= math.sqrt(factor)
    return True
