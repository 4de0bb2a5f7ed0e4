"""What learning has to tell people, as documents."""

from typing import Any

import numpy as np

from agentd.learning.drift import DRIFT
from agentd.learning.selection import BY_MISTAKES, BY_READINGS, ONE_SIDED
from agentd.model.model import Model


def event_document(model: Model, kind: int, variable: int, detail: int, time: float) -> dict[str, Any]:
    """`time` is NaN for rows that have none."""
    document = _drift(model, variable, detail) if kind == DRIFT else _bias(model, kind, variable, detail)
    return document | {"time": None if np.isnan(time) else _iso(time)}


def leap_document(present: float, time: float, witnesses: int) -> dict[str, Any]:
    reason = (
        f"the time leaps from {_iso(present)} to {_iso(time)}, which may be a wrong timestamp. "
        f"What was learned does not fade for it until {witnesses} cases in a row go on from there"
    )
    return {"event": "time_leap", "reason": reason, "time": _iso(present)}


def _iso(time: float) -> str:
    return f"{np.datetime64(int(time), 's')}Z"


def _drift(model: Model, variable: int, key: int) -> dict[str, Any]:
    node, row_of = model.nodes[variable], model.nodes[variable].table.row_of
    if key < row_of.size:
        combinations = np.array([key])
    else:
        combinations = np.flatnonzero(row_of == np.flatnonzero(np.bincount(row_of.ravel()) > 1)[key - row_of.size])
    states = np.unravel_index(combinations, row_of.shape) if node.parents else ()
    given = {
        parent: model.nodes[model.index[parent]].states[own[0]]
        for parent, own in zip(node.parents, states, strict=True)
        if (own == own[0]).all()
    }
    where = f" given {', '.join(f'{parent}={state}' for parent, state in given.items())}" if given else ""
    reason = f"{node.name}{where} no longer behaves as it was learned; that row is widened, and learns again"
    return {"event": "drift", "variable": node.name, "given": given, "reason": reason}


def _bias(model: Model, verdict: int, variable: int, detail: int) -> dict[str, Any]:
    node = model.nodes[variable]
    if verdict == ONE_SIDED:
        reason = (
            f"the labels of {node.name} are biased: most steps have none, and the rest say {node.states[detail]}. "
            "They do not move its base rate. If no label means another state, say so with `otherwise`"
        )
        return {"event": "label_bias", "variable": node.name, "bias": "one_sided", "reason": reason}
    if verdict == BY_MISTAKES:
        reason = (
            f"the labels of {node.name} are biased: whether a step gets one goes with its state and the readings at "
            "once, as when mistakes are corrected. Its base rate and its sensors are fitted to all the readings"
        )
        return {"event": "label_bias", "variable": node.name, "bias": "by_mistakes", "reason": reason}
    feature = (
        model.nodes[detail].name
        if detail < len(model.nodes)
        else ("the belief", "the readings")[detail - len(model.nodes)]
    )
    remedy = "They are weighted for that" if verdict == BY_READINGS else "Its base rate is fitted to all the readings"
    reason = f"the labels of {node.name} are biased: whether a step gets one goes with {feature}. {remedy}"
    bias = "by_readings" if verdict == BY_READINGS else "by_state"
    return {"event": "label_bias", "variable": node.name, "bias": bias, "reason": reason}
