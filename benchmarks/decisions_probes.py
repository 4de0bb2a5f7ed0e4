"""The decider in a closed loop with simulated probes.

Every possible world is played as an entity and weighted by its probability, so the utilities have no sampling noise.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from agentd.decision.decider import Decider
from agentd.decision.decision import Probe
from agentd.model.evidence import Evidence
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from agentd.model.variable import NONE
from benchmarks.console import print_head
from tests.decision.problems import Exhaustive, decision_on_first, random_problem, variable
from tests.oracle import joint

DELAY_COSTS = (0, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


def play(model, decision, known=()):
    """The mean net utility when each request is answered after its latency. `known` variables are read for free."""
    chance = joint(model, Parameters.prior(model))
    worlds = np.argwhere(chance > 0)
    states = np.full(worlds.shape, NONE, np.int16)
    states[:, known] = worlds[:, known]
    now, paid = np.zeros((2, len(worlds)))
    probes = {model.nodes[probe.variable].name: probe for probe in decision.probes}
    decider = Decider(model, Parameters.prior(model), [decision])
    waiting = np.arange(len(worlds))
    while len(waiting):
        decider.prompt(waiting)
        verdicts = decider.update(waiting, Evidence.hard(states[waiting]), now[waiting], np.zeros(len(waiting), bool))
        for world, _, name, _ in verdicts.requests:
            probe = probes[name]
            states[world, probe.variable] = worlds[world, probe.variable]
            now[world] += probe.latency
            paid[world] += probe.cost
        waiting = np.array([world for world, *_ in verdicts.requests], np.int32)
    truth = worlds[:, 0]
    net = decision.utility[decider.actions[: len(worlds), 0], truth] - paid - now * decision.delay_cost[truth]
    return net @ chance[chance > 0]


def sequences(quick):
    """Passes with 98% of the best policy's gain over acting at once, in every row and in the worst problem."""
    rng = np.random.default_rng(0)
    print_head(
        "probes", "problems", "where no single probe pays", "share of the best gain", "worst problem", "one probe ahead"
    )
    passed = True
    for probes in range(2, 7):
        gains = []
        while len(gains) < (9 if quick else 60):
            model, decision = random_problem(rng, probes, hidden_pair=len(gains) % 3 == 0)
            oracle = Exhaustive(model, decision)
            if oracle.best() > oracle.stop() + 1e-6:
                gains.append(np.array([oracle.best(), play(model, decision), oracle.myopic()]) - oracle.stop())
        best, ours, myopic = np.array(gains).T
        passed &= (ours / best).min() >= 0.98
        shares = (f"{share:.1%}" for share in (ours.sum() / best.sum(), (ours / best).min(), myopic.sum() / best.sum()))
        print(f"| {probes} | {len(best)} | {(myopic < 1e-12).sum()} | {' | '.join(shares)} |", flush=True)
    return passed


def kerb():
    """A robot that knows how busy its street is, with three ways of noticing a car."""
    traffic = np.array([0.002, 0.01, 0.03, 0.08, 0.2, 0.4, 0.7])
    model = Model([
        variable("car", np.column_stack((1 - traffic, traffic)), ("street",)),
        variable("sound", [[0.9, 0.1], [0.3, 0.7]], ("car",)),
        variable("sight", [[0.98, 0.02], [0.05, 0.95]], ("car",)),
        variable("radar", [[0.8, 0.15, 0.05], [0.05, 0.25, 0.7]], ("car",)),
        variable("street", np.full(len(traffic), 1 / len(traffic))),
    ])  # fmt: skip
    probes = (Probe(1, 0.01, 1.0, 60.0), Probe(2, 0.02, 3.0, 60.0), Probe(3, 0.05, 0.5, 60.0))
    return model, decision_on_first(np.array([[0.0, 0], [1, -20]]), probes=probes)


def by_threshold(streets, order, threshold):
    """The net utility of asking the probes in this order for as long as the variance of `car` is above a threshold."""

    def follow(oracle, seen):
        p = oracle.situations(seen)
        if len(seen) == len(order) or p.prod() <= threshold * p.sum() ** 2:
            return oracle.stop(seen)
        return oracle.looking(seen, order[len(seen)], lambda more: follow(oracle, more))

    return sum(follow(oracle, ()) for oracle in streets)


def closed_loop(quick):
    """The threshold is tuned afresh for each cost of delay, together with which probes it uses and in what order."""
    model, free = kerb()
    orders = [order for count in (1, 2, 3) for order in permutations(range(3), count)]
    thresholds = np.geomspace(1e-5, 0.25, 20 if quick else 120)
    print_head("cost of a second", "agentd", "never refine", "always refine", "best variance threshold")
    passed = True
    for delay_cost in DELAY_COSTS:
        decision = replace(free, delay_cost=np.full(2, float(delay_cost)))
        streets = [Exhaustive(model, decision) for _ in model.nodes[-1].states]
        for street, oracle in enumerate(streets):
            oracle.joint = oracle.joint[..., street]
        tuned = max(by_threshold(streets, order, threshold) for order in orders for threshold in thresholds)
        rules = by_threshold(streets, (), 0), by_threshold(streets, (0, 1, 2), -1), tuned
        ours = play(model, decision, known=[4])
        passed &= ours >= max(rules) - 1e-9
        print(f"| {delay_cost:g} | {' | '.join(f'{net:.4f}' for net in (ours, *rules))} |", flush=True)
    return passed
