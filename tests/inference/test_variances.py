"""Variances, which leave out what cannot matter, against the delta method on whole gradients."""

from dataclasses import replace

import numpy as np
import pytest

from agentd.inference.query import Query
from agentd.model.evidence import Evidence
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from agentd.model.table import Table
from agentd.model.variable import NONE
from agentd.network.network import Network
from benchmarks import networks
from tests import oracle
from tests.inference.cases import delta_variance, shared_and_fixed


def check_variances(query, states, atol=0.0):
    evidence = Evidence.hard(states)
    p, variance, _ = (column[0] for column in query.answer(evidence, variance=True))
    whole = Query(query.model, query.parameters, query.targets)
    gradients = whole.gradient(Evidence.hard(states.repeat(p.size, axis=0)), np.eye(p.size)).theta
    expected = np.array([delta_variance(query.model, query.parameters, gradient) for gradient in gradients])
    expected, clear = np.minimum(expected, 0.999 * p * (1 - p)), p < 1 - 1e-6  # nearer 1, the oracle's 1 − p is rounded
    np.testing.assert_allclose(variance[clear], expected[clear], rtol=1e-6, atol=atol)


@pytest.mark.parametrize("name", ["polytree1000", "hailfinder", "pigs", "pathfinder", "munin3"])
def test_variances_stay_right_through_changes_and_learning(name):
    rng = np.random.default_rng(0)
    network = Network(model := networks.model_named(name))
    roots, sensors = networks.roots_and_sensors(model, rng)
    query, cases = Query(model, network.parameters, [(root,) for root in roots]), networks.sample(model, 8, rng)
    states = np.full_like(cases, NONE)
    states[:, sensors] = cases[:, sensors]
    query.answer(Evidence.hard(states), variance=True)
    check_variances(query, states[:1])
    for case in cases:
        network.learn({node.name: node.states[state] for node, state in zip(model.nodes, case, strict=True)})
    check_variances(query, states[1:2])


@pytest.mark.parametrize("seed", range(12))
def test_variances_in_lanes_and_runs_match_those_of_single_gradients(seed):
    rng = np.random.default_rng(seed)
    model = oracle.random_model(rng, 6, 3, 13, zeros=0.3 * (seed % 2))
    model = model if seed % 3 else shared_and_fixed(rng, model)
    query = Query(model, Parameters.prior(model), [(1,), (0,), (1,)])
    for states in networks.sample(model, 2, rng):
        states[:4] = NONE
        check_variances(query, states[None], atol=1e-15)


@pytest.mark.parametrize("size", [2, 3])
def test_a_far_reading_that_the_tables_all_but_rule_out_still_adds_its_variance(size):
    """Its weight is tiny, but so is its θ, and a cell adds weight² / θ."""
    length = 60
    model = networks.generate([[v - 1] * (v > 0) for v in range(length)], [size] * length, "chain")
    step = Table.of(0.7 * np.eye(size) + 0.3 / size)
    rare = 1e-17 * np.arange(1, size + 1)[:, None]
    last = Table.of(np.hstack([rare, np.full((size, size - 1), 1 / (size - 1))]))
    inner = [replace(node, table=step) for node in model.nodes[1:-1]]
    model = Model([model.nodes[0], *inner, replace(model.nodes[-1], table=last)])
    states = np.full((1, length), NONE, np.int16)
    states[0, -1] = 0
    query = Query(model, Parameters.prior(model), [(0,)])
    check_variances(query, states)
    variance = query.answer(Evidence.hard(states), variance=True).variance[0, 0]
    np.testing.assert_allclose(query.variance_of(Evidence.hard(states), np.eye(size)[0]), variance, rtol=1e-6)
