"""What the kernels know of a model's Gaussians.

A *case* of a Gaussian is the vector z = (x, its numeric parents by name). It has a row for each combination of its
discrete parents' states, ordered by name so that stored rows outlive a reordering, and then a *pooled* row of all its
cases, whether or not those states were known.
"""

from typing import NamedTuple

import numpy as np

from agentd.learning.records import record
from agentd.model.canonical import combinations
from agentd.model.gaussian import Gaussian
from agentd.model.model import Model

BLOCKS = 32
SLIVERS = 48
SINGLE, STEPPED = 0, 1

NODE = record(
    variable="i8",
    carrier="i8",  # its first state in a row of likelihoods
    weight="i8",  # that helper, and its first state
    weight_state="i8",
    first_member="i8",  # of its group, whose members are neighbours, parents first
    end_member="i8",
    width="i8",  # of z
    first_axis="i8",
    end_axis="i8",
    own_rows="i8",  # in `row_of`: by combination of its discrete parents,
    group_rows="i8",  # and of its group's
    combinations="i8",  # of its group's
    first_row="i8",
    pooled="i8",  # its last row
    auto="?",  # its readings are weighed by bins
    ready="?",  # it has a stated table, or cases enough to have a scale
)
AXIS = record(variable="i8", stride="i8")
SERIES = record(
    pairs="f8",  # steps that directly follow another of the same entity and row
    jumps="f8",  # Σ (e − e_before)² of their residuals
    used="i8",  # blocks that are full
    level="i8",  # a block is full with 2^level steps
    filled="i8",
    clock="f8",  # in a pooled row: the time to which the variable has faded; 0 before the first
)
FIT = record(
    strength="f8",  # of the stated row; 0 for none
    cases="f8",
    effective="f8",
    total="f8",  # with the prior's
    freedom="f8",  # ν
    noise="f8",  # s²
)


class Normals(NamedTuple):
    nodes: np.ndarray  # NODE
    members: np.ndarray  # (nodes, width): the node of each entry of z
    axes: np.ndarray  # AXIS
    row_of: np.ndarray
    stated: np.ndarray  # (rows, 1 + width): sd, mean, slopes

    moments: np.ndarray  # (rows, SINGLE or STEPPED, 1 + width, 1 + width): n and the mean of z, above its scatter
    blocks: np.ndarray  # (rows, BLOCKS, 1 + width): n and Σz of the steps, in order of arrival
    series: np.ndarray  # SERIES, by row
    slivers: np.ndarray  # (rows, 4, SLIVERS), for `bins: auto`
    dirty: np.ndarray

    fits: np.ndarray  # FIT, by row
    swept: np.ndarray  # (rows, 1 + width, 1 + width): as `moments`, with the prior, and swept on the parents
    scratch: np.ndarray


def lay_out(model: Model) -> tuple[list[Gaussian], Normals]:
    """The Gaussians in the order of their nodes, and their arrays with nothing learned or fitted."""
    ordered = [node for node in map(model.nodes.__getitem__, model.order) if isinstance(node, Gaussian)]
    gaussians = sorted(ordered, key=lambda node: node.group)
    number = {node.name: position for position, node in enumerate(gaussians)}
    width = 1 + max(len(node.numeric) for node in gaussians)
    nodes, members = np.zeros(len(gaussians), NODE), np.zeros((len(gaussians), width), np.int64)
    axes: list[tuple[int, int]] = []
    row_of: list[int] = []
    stated: list[np.ndarray] = []
    for node, own, variable in zip(nodes, members, gaussians, strict=True):
        node["variable"], node["weight"] = model.index[variable.name], model.index[variable.weight]
        node["carrier"], node["weight_state"] = model.layout.state_start[[node["variable"], node["weight"]]]
        node["first_member"] = min(map(number.__getitem__, variable.group))
        node["end_member"], node["width"] = node["first_member"] + len(variable.group), 1 + len(variable.numeric)
        own[: node["width"]] = [number[name] for name in (variable.name, *sorted(variable.numeric))]
        doubt = slice(*model.layout.parent_start[model.index[variable.doubt] :][:2])
        node["first_axis"] = len(axes)
        axes += zip(model.layout.parent[doubt], model.layout.stride[doubt], strict=True)
        node["end_axis"], node["first_row"] = len(axes), sum(len(each) for each in stated)
        rows = _rows(model, variable, variable.discrete)
        around = _rows(model, variable, model.nodes[node["weight"]].parents[:-1])
        node["own_rows"], node["group_rows"], node["combinations"] = len(row_of), len(row_of) + len(rows), len(around)
        row_of += [*(node["first_row"] + rows), *(node["first_row"] + around)]
        node["pooled"], node["auto"] = node["first_row"] + len(rows), variable.auto
        stated.append(_stated(variable, rows, width))
    priors = np.concatenate(stated)
    count, fits = len(priors), np.zeros(len(priors), FIT)
    fits["strength"] = priors[:, 0]
    return gaussians, Normals(
        nodes, members, np.array(axes, AXIS), np.array(row_of, np.int64), priors[:, 1:].copy(),
        np.zeros((count, 2, 1 + width, 1 + width)), np.zeros((count, BLOCKS, 1 + width)), np.zeros(count, SERIES),
        np.zeros((count, 4, SLIVERS)), np.ones(count, np.bool_), fits, np.zeros((count, 1 + width, 1 + width)),
        np.zeros((3, max(count, SLIVERS))),
    )  # fmt: skip


def _rows(model: Model, variable: Gaussian, parents: tuple[str, ...]) -> np.ndarray:
    """The variable's row for each combination of some parents, among which are its own."""
    states = combinations([len(model.variables[name].states) for name in parents])
    rows = np.zeros(len(states), np.int64)
    for name in sorted(variable.discrete):
        parent = model.variables[name]
        rank = np.arange(len(parent.states)) if parent.edges else np.argsort(np.argsort(parent.states))
        rows = rows * len(rank) + rank[states[:, parents.index(name)]]
    return rows


def _stated(variable: Gaussian, rows: np.ndarray, width: int) -> np.ndarray:
    """By row: strength, sd, mean, slopes."""
    stated = np.zeros((len(rows) + 1, 2 + width))
    if variable.stated.size:
        columns = [0, 2, 1, *(3 + variable.numeric.index(name) for name in sorted(variable.numeric))]
        stated[rows, : len(columns)] = variable.stated[:, columns]
    return stated
