"""Hugin's continuous nodes: `normal (mean + slope * parent, variance)` for each combination of discrete states."""

import math
import re
from collections.abc import Mapping

import numpy as np

from agentd.errors import quote
from agentd.formats.nodes import Node, Nodes
from agentd.model.gaussian import CARRIER, LARGEST, gaussian
from agentd.model.table import Table
from agentd.model.variable import Variable

_NUMBER = r"(?:\d++\.?+\d*+|\.\d++)(?>(?:[eE][+-]?\d++)?)"
_NORMAL = re.compile(rf"normal\(([^(),]++),({_NUMBER})\)")
_TERM = re.compile(rf"([+-]{{0,2}})(?:({_NUMBER})(?>(?:\*(\w++))?)|(\w++))(?=[+-]|$)")


def read_normals(node: Node, data: str, nodes: Nodes) -> np.ndarray:
    """A row for each `normal`: its mean, its standard deviation, and a slope for each continuous parent."""
    numeric = [name for name in node.parents if name in nodes and nodes[name].kind == "Gaussian"]
    data, rows = "".join(data.split()), []
    if _NORMAL.sub("", data).strip("()"):
        raise node.flaw(f"the table of {node.name} must be made of terms like normal (2 + 0.5 * parent, 1.5)")
    for mean, variance in _NORMAL.findall(data):
        row = [0.0, math.sqrt(float(variance)), *[0.0] * len(numeric)]
        at = 0
        while at < len(mean):
            term = _TERM.match(mean, at)
            if not term or (parent := term[3] or term[4]) not in (None, *numeric):
                raise node.flaw(f"the mean of {node.name}, {quote(mean)}, is no sum over its continuous parents")
            row[2 + numeric.index(parent) if parent else 0] += (-1) ** term[1].count("-") * float(term[2] or 1)
            at = term.end()
        if not (max(map(abs, row)) <= LARGEST and row[1] >= 1 / LARGEST):
            raise node.flaw(f"the table of {node.name} needs finite numbers, and variances above 0")
        rows.append(row)
    return np.array(rows).reshape(-1, 2 + len(numeric))


def continuous_variables(nodes: Nodes, discrete: Mapping[str, Variable], strength: float) -> list[Variable]:
    """Each continuous node, followed by its helpers."""
    continuous = [node for node in nodes.values() if node.kind == "Gaussian"]
    outlines = {**discrete, **{node.name: Variable(node.name, CARRIER, Table.default((), 3)) for node in continuous}}
    for node in continuous:
        if unknown := [name for name in node.parents if name not in outlines]:
            raise node.flaw(f"{node.name} has an unknown parent {quote(unknown[0])}")
    axes = {node.name: [outlines[name] for name in node.parents] for node in continuous}
    variables = []
    for node in continuous:
        rows = math.prod(len(discrete[name].states) for name in node.parents if name in discrete)
        if node.values is not None and len(node.values) != rows:
            raise node.flaw(f"the table of {node.name} has {len(node.values)} normals; it needs {rows}")
        strengths = node.strengths(rows, strength)
        stated = np.zeros((0, 0)) if node.values is None else np.column_stack((strengths, node.values))
        variables += gaussian(node.name, axes, stated)
    return variables
