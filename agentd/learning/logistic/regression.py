"""One `logistic` variable's weights as they stand, and the sheets that store them."""

import zlib
from typing import NamedTuple

import numpy as np

from agentd.learning.exchange import exchange
from agentd.learning.frames import Frames
from agentd.learning.logistic.walk import MEASURE, TALLY, Rule, dependence, walk, weigh_rows
from agentd.learning.logistic.weights import prior_weights
from agentd.model.evidence import Evidence
from agentd.model.gaussian import Gaussian
from agentd.model.logistic import Learned, with_weights
from agentd.model.model import Model
from agentd.model.variable import NONE, Variable
from agentd.sheets import Sheet

WEIGHTS, BACKUP, ERRORS = "learning.logistic.", "learning.backup.logistic.", "learning.runs.errors."


class Fitted(NamedTuple):
    states: list[str]  # those with weights
    terms: list[str]
    mean: np.ndarray  # by state and term
    variance: np.ndarray
    cases: float
    effective: float


class Regression:
    """Causes and states go by name, and name the sheet too: after an edit, the old one stays in the store."""

    def __init__(self, model: Model, variable: int) -> None:
        self.variable, self._node = variable, model.logistics[variable]
        causes = [model.variables[name] for name in sorted(self._node.causes)]
        self._numbers = [each.name for each in causes if isinstance(each, Gaussian)]
        indicators = [(each, state) for each in causes if each.name not in self._numbers for state in _weighed(each)]
        self._indicators = [f"{each.name}={each.states[state]}" for each, state in indicators]
        measures = [*((model.variables[name], NONE) for name in self._numbers), *indicators]
        sources = [
            (model.index[each.name], model.states(model.index[each.name]).start, len(each.states), state)
            for each, state in measures
        ]
        weight = model.index[model.gaussians[model.index[self._node.odds]].weight]
        self._weights = prior_weights(len(self._node.states), len(self._numbers), len(indicators), self._node.settings)
        if start := self._node.learned:
            self._weights.mean[:], self._weights.covariance[:], self._weights.scales[:] = start
        self._rule = Rule(
            variable, weight, int(model.states(weight).start), np.argsort(_by_name(self._node)),
            np.array(sources, MEASURE), np.zeros(len(sources)), np.zeros(1, TALLY),
        )  # fmt: skip
        self.sheets = self._sheet, self._backup, *self._errors = self._new_sheets()

    def run(self, frames: Frames, entities: int, learning: bool, late: bool) -> bool:
        """Learn from the frames, and write what their readings said at the time. Tells whether anything changed.

        Steps that are labelled `late` follow on from each other, whatever present steps come between them.
        """
        errors = self._errors[late]
        errors.grow(entities)
        changed = walk(self._weights, self._rule, frames, learning, errors["errors"], errors.dirty)
        self._sheet.dirty |= changed
        return changed

    def weigh(self, evidence: Evidence) -> None:
        """In place, with scratch space of its own, since another thread may be learning."""
        scratch = {key: getattr(self._weights, key).copy() for key in ("terms", "unknown", "gain", "variance", "p")}
        rule = self._rule._replace(measures=self._rule.measures.copy())
        weigh_rows(self._weights._replace(**scratch), rule, *evidence)

    def fitted(self) -> Fitted:
        weights, cases, d = self._weights, float(self._rule.tally["cases"][0]), dependence(self._rule.tally)
        bends = [f"{name} ({side})" for name in self._numbers for side in ("low", "high")] * self._node.settings.bends
        return Fitted(
            [self._node.states[state] for state in _weighed(self._node)],
            ["(base)", *self._numbers, *self._indicators, *bends],
            weights.mean.copy(), np.einsum("sii->si", weights.covariance) * d, cases, cases / d,
        )  # fmt: skip

    def learned(self) -> Learned:
        return Learned(self._weights.mean.copy(), self._weights.covariance.copy(), self._weights.scales.copy())

    def reset(self) -> None:
        if cases_in(self._sheet):
            self._backup.clear(0)
            exchange(self._sheet, self._backup)

    def undo_reset(self) -> bool:
        if found := bool(cases_in(self._backup)):
            exchange(self._sheet, self._backup)
        return found

    def _new_sheets(self) -> list[Sheet]:
        """The first has one row, whose columns are views of the kernels' arrays."""
        node, weights = self._node, self._weights
        family = [node.name, sorted(node.states), self._numbers, self._indicators, node.settings.bends]
        name = f"{node.name}.{zlib.crc32(repr(family).encode()):08x}"
        arrays = {"mean": weights.mean, "covariance": weights.covariance, "scales": weights.scales}
        arrays["tally"] = self._rule.tally
        blank = {column: array.copy() for column, array in arrays.items()}
        sheet, backup = Sheet(WEIGHTS + name, blank, 1, family), Sheet(BACKUP + name, blank, 1, family)
        sheet.columns = {column: array[None] for column, array in arrays.items()}
        errors = (Sheet(ERRORS + name + when, {"errors": np.zeros(len(node.states))}) for when in ("", ".late"))
        return [sheet, backup, *errors]


def cases_in(sheet: Sheet) -> float:
    return float(sheet["tally"][0]["cases"][0])


def _by_name(variable: Variable) -> list[int]:
    """Its states, last name first, so that `yes` comes before `no`."""
    return sorted(range(len(variable.states)), key=variable.states.__getitem__, reverse=True)


def _weighed(variable: Variable) -> list[int]:
    return _by_name(variable)[: with_weights(len(variable.states))]
