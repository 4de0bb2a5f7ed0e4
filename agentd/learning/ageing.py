"""What steps count for under `half_life`, for the tallies that are kept beside the tables.

A tally's *clock* is the time to which it has faded, or 0. It is in seconds, since the length of an epoch can be edited.
"""

import math
from typing import Any

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.policy import EPOCHS


def clock_at(time: Any, epoch: float) -> Any:
    """The end of a time's epoch. For one time or many."""
    return np.ceil(time / epoch) * epoch


compiled_clock_at = subkernel()(clock_at)


@kernel(_nrt=False)
def step_weights(step: float, epoch: float, clock: float, time: float, length: int) -> tuple[float, float]:
    """What the last of some steps that end at a time counts for at `clock`, and what they all do."""
    if not epoch or math.isnan(time):
        return 1.0, float(length)
    newest = 2.0 ** (-max(clock - compiled_clock_at(time, epoch), 0.0) / (epoch * EPOCHS))
    rate = math.log(2) * step / (epoch * EPOCHS)
    return newest, newest * (math.expm1(-rate * length) / math.expm1(-rate) if rate else length)


def left_at_newest(clocks: np.ndarray, half_life: float | None) -> np.ndarray:
    """Of tallies with these clocks, once all have faded as far as the newest."""
    return np.where(clocks > 0, 2 ** ((clocks - clocks.max(initial=0)) / (half_life or math.inf)), 1.0)
