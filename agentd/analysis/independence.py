"""What the graph alone says: d-separation and Markov blankets."""

from collections.abc import Collection

from agentd.model.model import Model


def children_of(model: Model) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in model.nodes]
    for child, parents in enumerate(model.arcs):
        for parent in parents:
            children[parent].append(child)
    return children


def active_path(model: Model, start: int, end: int, given: Collection[int] = ()) -> list[int] | None:
    """A way by which news of one variable reaches another, or None if they are d-separated (Shachter's Bayes ball)."""
    if start in given or end in given:
        return None
    children = children_of(model)
    came_from: dict[tuple[int, bool], tuple[int, bool] | None] = {(start, True): None}
    visits = [(start, True)]  # a variable, and whether the ball came up from a child
    for visit in visits:
        variable, upward = visit
        if variable == end:
            path, step = [variable], came_from[visit]
            while step:
                path.append(step[0])
                step = came_from[step]
            return [each for each in reversed(path) if not model.nodes[each].helper]
        onward = [] if variable in given else [(child, False) for child in children[variable]]
        if upward != (variable in given):
            onward += [(parent, True) for parent in model.arcs[variable]]
        for following in onward:
            if following not in came_from:
                came_from[following] = visit
                visits.append(following)
    return None


def markov_blanket(model: Model, variable: int) -> list[int]:
    """The variables given which no other tells anything about this one. Helpers are looked through."""
    children, found, open_ = children_of(model), {variable}, [variable]
    for each in open_:
        spouses = [parent for child in children[each] for parent in model.arcs[child]]
        near = {*model.arcs[each], *children[each], *spouses} - found
        found |= near
        open_ += [other for other in near if model.nodes[other].helper]
    return sorted(each for each in found - {variable} if not model.nodes[each].helper)
