"""A model, with what was learned, as the plain nodes that every writer takes."""

import math
from collections import Counter

import numpy as np

from agentd.errors import BadInput, TooLarge
from agentd.formats.nodes import MAX_CELLS, MAX_PARENTS, Document, Node
from agentd.model.model import Model
from agentd.model.parameters import Parameters

_INSTEAD = "export to a .yaml agent file instead"


def plain_document(model: Model, parameters: Parameters) -> Document:
    """Every variable but the helpers, with a full table."""
    model.require_states("a model file", f"; {_INSTEAD}")
    children = Counter(parent for parents in model.parents for parent in parents)
    nodes, cells = {}, 0
    for variable, source in enumerate(model.nodes):
        if source.previous or any(
            model.nodes[parent].helper and children[parent] > 1 for parent in model.parents[variable]
        ):
            raise BadInput(f"{source.name} depends on the step before, which a model file cannot say; {_INSTEAD}")
        if source.helper:
            continue
        parents = _shown_parents(model, variable)
        cells += math.prod(len(model.nodes[member].states) for member in (*parents, variable))
        if cells > MAX_CELLS or len(parents) > MAX_PARENTS:
            raise TooLarge(f"written in full, the table of {source.name} passes {MAX_CELLS:,} numbers; {_INSTEAD}")
        names = tuple(model.nodes[parent].name for parent in parents)
        node = nodes[variable] = Node(source.name, 0, "chance", source.states, names, edges=source.edges)
        node.values, node.counts = _table(model, parameters, variable, parents)
    _place(model, nodes)
    return Document(model.name, list(nodes.values()))


def row_texts(node: Node, separator: str) -> list[str]:
    """Each row of the table, with as many digits as give the same numbers back."""
    rows = np.asarray(node.values).reshape(-1, len(node.states)).tolist()
    return [separator.join(map(repr, row)) for row in rows]


def _shown_parents(model: Model, variable: int) -> list[int]:
    """The parents, with each helper replaced by its own."""
    shown = []
    waiting = list(reversed(model.parents[variable]))
    while waiting:
        parent = waiting.pop()
        if model.nodes[parent].helper:
            waiting += reversed(model.parents[parent])
        else:
            shown.append(parent)
    return list(dict.fromkeys(shown))


def _table(model: Model, parameters: Parameters, variable: int, parents: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """P(x | parents) = Σ_helpers Π tables, and what each row is worth.

    A row that mixes several is no Dirichlet; all such rows get the least count among the rows mixed.
    """
    p = parameters.dense(model, variable)
    counts = parameters.total[model.rows(variable)][model.nodes[variable].table.row_of]
    axes = list(model.parents[variable])
    while (helper := next((axis for axis in axes if model.nodes[axis].helper), None)) is not None:
        own = list(model.parents[helper])
        kept = list(dict.fromkeys([axis for axis in axes if axis != helper] + own))
        number = {axis: position for position, axis in enumerate((*kept, helper, variable))}
        left, right, out = ([number[axis] for axis in group] for group in (axes, [*own, helper], kept))
        last = number[variable]
        p = np.einsum(p, [*left, last], parameters.dense(model, helper), right, [*out, last])
        counts = np.minimum(counts.min(), parameters.total[model.rows(helper)].min())
        axes = kept
    p = p.transpose([*map(axes.index, parents), len(axes)])
    return p.ravel(), np.broadcast_to(counts, p.shape[:-1]).ravel()


def _place(model: Model, nodes: dict[int, Node]) -> None:
    """Each node a layer below its lowest parent, so that editors do not pile them up."""
    layer: dict[str, int] = {}
    filled: Counter[int] = Counter()
    for node in (nodes[variable] for variable in model.order if variable in nodes):
        depth = layer[node.name] = max((layer[parent] + 1 for parent in node.parents), default=0)
        node.position = 20 + 140 * filled[depth], 20 + 90 * depth
        filled[depth] += 1
