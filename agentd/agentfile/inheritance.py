"""The table that a variable takes over from the `network` file."""

import math
from collections.abc import Mapping

import numpy as np

from agentd.agentfile.variable_keys import VariableSection, mistake
from agentd.model.table import Table
from agentd.model.variable import Variable


def inherited_table(
    name: str,
    section: VariableSection,
    axes: list[Variable],
    inherited: Mapping[str, Variable],
    outlines: Mapping[str, Variable],
) -> Table:
    """The network's table. Under a parent that was added, each state starts from a copy of it."""
    old = inherited[name]
    parents = [axis.name for axis in axes[: len(axes) - len(section.previous)]]
    for member in (name, *old.parents):
        if member != name and member not in parents:
            raise mistake(name, f"no longer has the parent {member}, so it needs a `table` of its own", "parents")
        if not _renames(inherited[member].states, outlines[member].states):
            problem = f"has other states than in the network, or another order, so {name} needs its own `table`"
            raise mistake(member, problem, "states")
    if len(axes) == len(old.parents) and tuple(parents) == old.parents:
        return old.table
    kept = [parents.index(parent) for parent in old.parents]
    added = [axis for axis in range(len(axes)) if axis not in kept]
    shape = [len(axes[axis].states) for axis in added]
    copies, table = math.prod(shape), old.table
    row_of = np.add.outer(np.arange(copies, dtype=np.int32).reshape(shape) * len(table.p), table.row_of)
    row_of = np.ascontiguousarray(row_of.transpose(np.argsort([*added, *kept])), np.int32)
    p = np.tile(table.p, (copies, 1))
    return Table(p, np.tile(table.strength, copies), np.tile(table.stated, copies), row_of)


def _renames(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    """Whether the new states are the old ones, each in its place, if under other names."""
    places = {state.casefold(): place for place, state in enumerate(old)}
    return len(old) == len(new) and all(
        state == old[place] or places.get(state.casefold(), place) == place for place, state in enumerate(new)
    )
