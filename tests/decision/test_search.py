from types import SimpleNamespace

import numpy as np
import pytest

from agentd.decision.decision import Probe
from agentd.decision.groups import groupings
from agentd.decision.once import decide_once
from agentd.decision.outlook import Exact
from agentd.decision.search import Offers, Stakes, search
from agentd.model.evidence import Evidence
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from tests.decision.problems import Exhaustive, decision_on_first, parity_among, random_problem, variable
from tests.decision.rig import Rig, kerb, read


def decide(model, decision, given=None, **options):
    evidence = Evidence.of(model, given or {})
    return decide_once(model, Parameters.prior(model), [decision], evidence, **options)["choice"]


def net_gains(document):
    return {way["variable"]: way["value"] - way["cost"] for way in document["options"] if way["by"] == "observe"}


@pytest.mark.parametrize("seed", range(24))
def test_each_probe_is_worth_what_exhaustive_search_finds(seed):
    rng = np.random.default_rng(seed)
    model, decision = random_problem(rng, 2 + seed % 4, hidden_pair=seed % 3 == 0)
    oracle = Exhaustive(model, decision)
    expected = {f"p{i + 1}": oracle.looking((), i, oracle.best) - oracle.stop() for i in oracle.fitting(())}
    document = decide(model, decision)
    assert net_gains(document) == pytest.approx(expected, abs=1e-9)
    assert (document["verdict"] == "refine") == (max(expected.values()) > 0)


@pytest.mark.parametrize("useless", [0, 3, 14])
def test_two_probes_that_pay_only_together_are_found_among_many(useless):
    document = decide(*parity_among(useless))
    assert document["refine"]["variable"] in ("key", "lock")
    assert net_gains(document)["key"] == pytest.approx(0.48)


def test_a_free_probe_that_tells_nothing_is_not_asked_first():
    model, decision = parity_among(1, cost=0.0)
    assert decide(model, decision, {"key": "s0"})["refine"]["variable"] == "lock"


def test_the_most_probes_allowed_are_searched_in_bounded_parts():
    nodes = [variable("x", [0.5, 0.5])]
    nodes += [variable(f"p{i}", [[0.6 + i / 200, 0.4 - i / 200], [0.4, 0.6]], ("x",)) for i in range(64)]
    probes = tuple(Probe(probe, 0.05, 0.0, 10.0) for probe in range(1, 65))
    document = decide(Model(nodes), decision_on_first(np.eye(2), probes=probes))
    assert len(net_gains(document)) == 64
    assert net_gains(document)[document["refine"]["variable"]] >= (0.915 + 0.6) / 2 - 0.5 - 0.05  # the best, alone


def test_a_given_variable_can_be_its_own_probe():
    model = Model([variable("x", [0.3, 0.7])])
    document = decide(model, decision_on_first(np.eye(2), probes=(Probe(0, 0.1, 0.0, 10.0),)))
    assert net_gains(document) == pytest.approx({"x": 0.2})


def test_a_probe_slower_than_the_deadline_is_not_offered(tmp_path):
    probes = "probes: {sound: {cost: 0.01, latency: 2s}, sight: {cost: 0.01, latency: 3s}}"
    document = Rig(read(tmp_path, kerb(probes, "deadline: 2s"))).message(0)
    assert list(net_gains(document)) == ["sound"]


def test_the_cost_of_delay_follows_the_situation(tmp_path):
    spec = read(tmp_path, kerb("probes: {sight: {cost: 0.02, latency: 3s}}", "delay_cost: {hurry: {no: 0, yes: 0.5}}"))
    costs = {hurry: Rig(spec).message(0, hurry=hurry)["options"][0]["cost"] for hurry in ("no", None, "yes")}
    assert costs == pytest.approx({"no": 0.02, None: 0.77, "yes": 1.52})


def test_a_batch_decides_as_its_entities_would_alone():
    rng = np.random.default_rng(5)
    model, decision = random_problem(rng, 4)
    states = np.where(rng.random((100, 5)) < 0.3, rng.integers(0, 2, (100, 5)), -1)
    rig = Rig(SimpleNamespace(model=model, decisions=[decision]))
    verdicts = rig.decider.update(np.arange(100), Evidence.hard(states), np.zeros(100), np.zeros(100, bool))
    assert len(verdicts.changed) == 100
    for entity, _, document in verdicts.changed[::7]:
        given = {node.name: f"s{state}" for node, state in zip(model.nodes, states[entity], strict=True) if state >= 0}
        alone = decide(model, decision, given)
        assert (document["action"], document["refine"]) == (alone["action"], alone["refine"])
        assert net_gains(document) == pytest.approx(net_gains(alone))


@pytest.mark.parametrize("seed", range(8))
def test_rows_searched_together_keep_their_own_terms(seed):
    rng, rows = np.random.default_rng(seed), np.arange(21)
    model, decision = random_problem(rng, 4)
    [group] = next(groupings(model, decision))
    stakes = Stakes.of(decision)._replace(switch_cost=0.1, required=rng.random(4) < 0.3)
    price, latency, chance = rng.random((3, len(rows), 4))
    offers = Offers(rng.random(price.shape) < 0.8, price == 0, price / 100, latency, chance, 2 * rng.random(len(rows)))
    joint = rng.dirichlet([0.3] * len(group.tree.leaf), len(rows))
    committed, blind = rng.integers(-1, 2, len(rows), np.int16), rng.random(len(rows)) < 0.3
    together, alone = np.zeros((2, *price.shape))
    search(joint, group.tree, stakes, offers, rows, committed, blind, together)
    for row in rows[:, None]:
        search(joint[row], group.tree, stakes, offers, row, committed, blind, alone)
    assert together.any()
    assert together == pytest.approx(alone, abs=1e-12)


def test_with_ever_less_memory_probes_are_searched_together_by_twos_and_alone():
    model, decision = parity_among(5)
    ways = set()
    for memory in np.geomspace(2e4, 2e6, 9).astype(int):
        outlook = Exact(model, Parameters.prior(model), decision, memory)
        list(outlook.joints(Evidence.of(model, {})))  # finds what fits
        groups = len(list(outlook.joints(Evidence.of(model, {}))))
        ways.add((groups, decide(model, decision, memory=memory)["verdict"]))
    assert ways >= {(1, "refine"), (21, "refine"), (7, "act")}
