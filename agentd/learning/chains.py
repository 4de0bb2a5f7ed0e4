"""Finds one entity's recent rows in a ring that all entities share, without looking at the others.

Rows are numbered as they are written, and the row with a *serial* lies at `serial % room` until it is overwritten.
"""

import numpy as np

from agentd.kernel import kernel, subkernel
from agentd.learning.records import record

LINK = record(
    previous="i8",  # the serial of the entity's row before; negative for none
    reach="i8",  # the latest end, in steps, of this row and all before it. A row that is cut off comes out of order
)


@subkernel()
def _is_held(serial: int, room: int, written: int) -> bool:
    return serial >= max(written - room, 0)


@kernel(_nrt=False)
def link(
    links: np.ndarray, room: int, written: int, newest: np.ndarray, entities: np.ndarray, ends: np.ndarray
) -> None:
    """Chain the last rows written. `newest` has each entity's newest serial."""
    for row in range(len(entities)):
        serial, previous, reach = written - len(entities) + row, newest[entities[row]], ends[row]
        if _is_held(previous, room, written):
            reach = max(reach, links[previous % room].reach)
        links[serial % room].previous, links[serial % room].reach, newest[entities[row]] = previous, reach, serial


@kernel()
def reaching(links: np.ndarray, room: int, written: int, serial: int, step: int) -> np.ndarray:
    """The places of a chain's rows, from `serial` back to where none ends at `step` or later."""
    count, older = 0, serial
    while _is_held(older, room, written) and links[older % room].reach >= step:
        count, older = count + 1, links[older % room].previous
    places = np.empty(count, np.int64)
    for row in range(count):
        places[row], serial = serial % room, links[serial % room].previous
    return places
