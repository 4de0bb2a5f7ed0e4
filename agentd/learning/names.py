"""What stored counts are counts of, by name, and how to read them under an edited model."""

from typing import Any

import numpy as np

from agentd.model.model import Model
from agentd.model.variable import Variable

Axis = list[Any]  # a variable's name, its states, and its bins' edges or None
Family = list[Axis]  # its parents, then the variable: the axes of its counts


def axis_of(variable: Variable) -> Axis:
    return [variable.name, list(variable.states), None if variable.edges is None else list(variable.edges)]


def family_of(model: Model, variable: int) -> Family:
    return [axis_of(model.nodes[member]) for member in (*model.parents[variable], variable)]


def name_of(family: Family) -> str:
    return family[-1][0]


def kept_aside(what: str, why: str) -> str:
    """The note on something learned that an edited model has no place for. `what` ends in its verb."""
    return f"{what} kept aside, because {why}; undo that to get them back"


def states_now(old: Axis, new: Axis) -> np.ndarray | None:
    """Where each old state now stands; None if the states are not the same. A bin is known by its edges."""
    if old[2] is not None or new[2] is not None:
        return np.arange(len(old[1])) if old[2] == new[2] else None
    place = {state: position for position, state in enumerate(new[1])}
    return np.array([place[state] for state in old[1]]) if place.keys() == set(old[1]) else None


def misfit(old: Family, new: Family | None) -> str | None:
    """Why counts of one family are not counts of another of the same name; None if they are."""
    if new is None:
        return "it is no longer in the model"
    axes = {axis[0]: axis for axis in new}
    if axes.keys() != {axis[0] for axis in old}:
        return "its parents have changed"
    for axis in reversed(old):
        if states_now(axis, axes[axis[0]]) is None:
            what = "states" if axis[2] is None else "bins"
            return f"its {what} have changed" if axis is old[-1] else f"the {what} of its parent {axis[0]} have changed"
    return None


def combinations_now(old: Family, new: Family, combinations: np.ndarray) -> np.ndarray:
    """Renumber combinations of parent states, between families that fit."""
    if len(old) == 1:
        return combinations
    states = np.unravel_index(combinations, [len(axis[1]) for axis in old[:-1]])
    by_name = {axis[0]: (axis, own) for axis, own in zip(old, states, strict=False)}
    moved = [np.asarray(states_now(by_name[axis[0]][0], axis))[by_name[axis[0]][1]] for axis in new[:-1]]
    return np.ravel_multi_index(moved, [len(axis[1]) for axis in new[:-1]])


def follow(old: list[Any], new: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Where each name that two lists share stands in the first, and in the second."""
    place = {repr(name): position for position, name in enumerate(old)}
    pairs = [(place[repr(name)], position) for position, name in enumerate(new) if repr(name) in place]
    before, after = np.array(pairs, np.int64).reshape(-1, 2).T
    return before, after
