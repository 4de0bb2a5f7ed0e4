"""`previous` through the core: real payloads, an injected clock, and the unrolled network as the oracle."""

import numpy as np
import pytest

from agentd.network.tables import tables_document
from tests.agent.driving import Rig, T
from tests.unrolled import unrolled

PAUSED = "learning: {enabled: false}\n"
ROOM = """
timezone: UTC
clock: data
beliefs: [occupied]
variables:
  occupied: {states: [no, yes], previous: [occupied], table: {no: [0.95, 0.05], yes: [0.1, 0.9]}, strength: 200}
  motion: {parents: [occupied], states: [off, on], table: {no: [0.8, 0.2], yes: [0.4, 0.6]}, strength: 100}
"""
COUPLED = """
timezone: UTC
clock: data
beliefs: [wear, load]
variables:
  load: {states: [low, high], previous: [load], table: {low: [0.8, 0.2], high: [0.3, 0.7]}, strength: 80}
  wear:
    states: [new, worn, bad]
    previous: [wear, load]
    strength: 300
    table:
      new: {low: [0.97, 0.03, 0], high: [0.9, 0.08, 0.02]}
      worn: [0.05, 0.85, 0.1]
      bad: {"*": [0.1, 0.05, 0.85]}
  heat:
    parents: [load]
    previous: [heat]
    states: [cool, hot]
    strength: 60
    table: {low: {cool: [0.9, 0.1], hot: [0.4, 0.6]}, high: {cool: [0.5, 0.5], hot: [0.1, 0.9]}}
  noise:
    parents: [wear, load]
    states: [quiet, loud]
    strength: fixed
    table: {new: {low: [0.9, 0.1], high: [0.6, 0.4]}, "*": [0.3, 0.7]}
"""
BREAKS = """
timezone: UTC
clock: data
beliefs: [pump]
learning: {strength: fixed}
variables:
  pump: {states: [ok, broken], previous: [pump], table: {ok: [0.9, 0.1], broken: [0, 1]}}
  flow: {parents: [pump], states: [no, yes], table: {ok: [0.1, 0.9], broken: [1, 0]}}
  alarm: {parents: [pump], states: [no, yes], table: {ok: [1, 0], broken: [0.2, 0.8]}}
"""


def at(rig, step, values=None, **rest):
    """The belief after a message in that step."""
    time = T + 60 * step
    return rig.observe(time, values, time=time, **{"id": str(np.random.default_rng().random())} | rest)


def numbers(document, name):
    belief = document["beliefs"][name]
    return list(belief["p"].values()), list(belief["variance"].values())


def assert_unrolled(rig, document, steps):
    for name in document["beliefs"]:
        p, variance, _ = unrolled(rig.agent.spec.model, rig.agent.learner.parameters, steps, name)
        assert numbers(document, name) == (pytest.approx(p, abs=1e-12), pytest.approx(variance, rel=1e-9, abs=1e-15))


def cases(rig, name):
    """By the parents' states, joined with commas."""
    rows = tables_document(rig.agent.network, [name])["variables"][name]["rows"]
    return {",".join(row["given"].values()): row["cases"] for row in rows}


@pytest.mark.parametrize(("text", "sensors"), [(ROOM, ["motion"]), (COUPLED, ["heat", "noise"])])
def test_repeats_gaps_and_restarts_equal_the_unrolled_network(tmp_path, text, sensors):
    rng, rig = np.random.default_rng(1), Rig(tmp_path, text + PAUSED)
    variables, steps, holding = rig.agent.spec.model.variables, [{}], {}
    for gap in [0, 0, 1, 1, 0, 2, 30, 0, 1, 5, 1, 45, 0, 1]:
        steps += [holding.copy() for _ in range(gap)]
        sensor = variables[rng.choice(sensors)]
        value = [*sensor.states, dict(zip(sensor.states, rng.random(2), strict=True))][rng.integers(3)]
        holding[sensor.name] = value
        steps[-1] = holding.copy()
        if rng.random() < 0.3:
            rig.start()
            rig.agent.caught_up(T)
        document = at(rig, len(steps) - 1, {sensor.name: value})
    assert_unrolled(rig, document, steps)


def test_a_gap_without_readings_equals_the_unrolled_network(tmp_path):
    rig = Rig(tmp_path, COUPLED + PAUSED)
    at(rig, 0, {"heat": "hot", "noise": "loud"})
    at(rig, 1, {"heat": None, "noise": None})
    steps = [{"heat": "hot", "noise": "loud"}, *[{}] * 59, {"noise": "quiet"}]
    assert_unrolled(rig, at(rig, 60, steps[-1]), steps)


def test_steps_end_on_the_wall_clock_and_through_downtime(tmp_path):
    rig = Rig(tmp_path, ROOM.replace("clock: data", "") + PAUSED)
    rig.observe(T, {"motion": "on"})
    [moved] = rig.tick(T + 60).beliefs.documents()
    assert_unrolled(rig, moved, [{"motion": "on"}] * 2)
    rig.start()
    rig.agent.caught_up(T + 1200)
    assert_unrolled(rig, rig.observe(T + 1200, {"motion": "off"}), [{"motion": "on"}] * 20 + [{"motion": "off"}])


def test_a_gap_of_years_ends_where_the_steps_settle(tmp_path):
    beliefs = []
    for gap in (2000, 10**8):
        rig = Rig(tmp_path, COUPLED + PAUSED + "expires: never")
        at(rig, 0, {"noise": "loud"})
        beliefs.append(numbers(at(rig, gap), "wear"))
    assert np.allclose(*beliefs, rtol=1e-9, atol=0)


@pytest.mark.parametrize("gap", [100, 400, 10**8])
def test_a_gap_on_a_large_joint_equals_its_steps_one_by_one(tmp_path, gap):
    beliefs = []
    for steps in ([gap], range(1, min(gap, 400) + 1)):
        rig = Rig(tmp_path, COUPLED + PAUSED + "expires: never")
        at(rig, 0, {"noise": "quiet"})
        beliefs.append([numbers(at(rig, step), "wear") for step in steps][-1])
    assert np.allclose(*beliefs, rtol=1e-9, atol=0)


@pytest.mark.parametrize("reading", [None, "loud"])
def test_a_belief_that_settles_in_a_gap_gets_the_variance_of_its_steps_one_by_one(tmp_path, reading):
    beliefs = []
    for steps in ([10**6], range(1, 501)):
        rig = Rig(tmp_path, COUPLED + PAUSED + "expires: never")
        at(rig, 0, {"heat": "hot"})
        at(rig, 1, {"heat": None, "noise": reading})
        beliefs.append([numbers(at(rig, 1 + step), "wear") for step in steps][-1])
    assert np.allclose(*beliefs, rtol=1e-9, atol=0)


def test_slow_transitions_keep_their_precision_over_a_long_gap(tmp_path):
    rig = Rig(tmp_path, BREAKS.replace("[0.9, 0.1], broken", "[0.9999999, 0.0000001], broken"))
    at(rig, 0, {"flow": "yes"})
    at(rig, 1, {"flow": None})
    assert numbers(at(rig, 10**7), "pump")[0][0] == pytest.approx(0.9999999**10**7, rel=1e-8)


def test_entities_are_filtered_apart(tmp_path):
    rig = Rig(tmp_path, ROOM + PAUSED)
    for step in range(3):
        first, second = at(rig, step, {"motion": "on"}), at(rig, step, {"motion": "off"}, entity="b")
    assert_unrolled(rig, first, [{"motion": "on"}] * 3)
    assert_unrolled(rig, second, [{"motion": "off"}] * 3)


def test_a_forgotten_entity_leaves_nothing_to_the_next(tmp_path):
    rig = Rig(tmp_path, ROOM.replace("clock: data", "limits: {forget_after: 1h}") + PAUSED)
    rig.observe(T, {"motion": "on"})
    assert rig.tick(T + 7200).forgotten == ["a"]
    assert_unrolled(rig, rig.observe(T + 7200, {"motion": "off"}, entity="b"), [{"motion": "off"}])


def test_labels_never_enter_the_carried_belief(tmp_path):
    rig = Rig(tmp_path, ROOM + PAUSED)
    at(rig, 0, {"motion": "off"}, labels={"occupied": "yes"})
    assert_unrolled(rig, at(rig, 1), [{"motion": "off"}] * 2)


def test_transitions_are_counted_from_the_last_case(tmp_path):
    rig = Rig(tmp_path, ROOM)
    for step, label in enumerate(["no", "no", "yes", "yes", "yes", None, "no", "no", None]):
        if step == 3:
            rig.start()
        at(rig, step, {"motion": "on"}, labels={"occupied": label} if label else {})
    assert cases(rig, "occupied") == {"no": 3, "yes": 2}


def test_a_reading_that_holds_follows_itself(tmp_path):
    rig = Rig(tmp_path, COUPLED)
    at(rig, 0, {"heat": "cool", "load": "low"})
    at(rig, 10, {"heat": "hot"})
    at(rig, 15)
    assert cases(rig, "heat") == {"low,cool": 10, "low,hot": 4, "high,cool": 0, "high,hot": 0}


def test_an_independent_case_says_nothing_of_transitions(tmp_path):
    network = Rig(tmp_path, COUPLED).agent.network
    before = network.parameters.theta.copy()
    network.learn({"load": "low", "wear": "bad", "heat": "hot", "noise": "loud"})
    assert np.array_equal(network.parameters.theta, before)


LATE = """
inputs:
  occupied: {topic: "badge/{entity}", value: state, time: time, label: true, since: from%s}
"""


def test_a_late_label_adds_the_transitions_it_completes_and_rewinds_nothing(tmp_path):
    rig = Rig(tmp_path, ROOM + LATE % "")
    at(rig, 0, {"motion": "on"})
    at(rig, 9, labels={"occupied": "no"})
    at(rig, 20)
    carried = rig.stored["entities.carried.beliefs"]["state"].copy()
    for state, first, last in (("yes", 3, 8), ("no", 17, 19)):
        rig.send(T, ("badge/a", {"state": state, "from": T + 60 * first, "time": T + 60 * last}))
    assert cases(rig, "occupied") == {"no": 2, "yes": 6}
    assert np.array_equal(rig.stored["entities.carried.beliefs"]["state"][:4], carried[:4])
    at(rig, 20, labels={"occupied": "yes"})
    at(rig, 21)
    assert cases(rig, "occupied") == {"no": 3, "yes": 6}


def test_steps_that_get_otherwise_form_transitions(tmp_path):
    rig = Rig(tmp_path, ROOM + LATE % ", otherwise: no" + "learning: {label_window: 10m}")
    for step in range(31):
        at(rig, step, {"motion": "on"}, labels={"occupied": "yes"} if step in (5, 6) else {})
    assert cases(rig, "occupied") == {"no": 18, "yes": 2}


def test_readings_that_cannot_hold_together_are_left_out(tmp_path):
    rig = Rig(tmp_path, BREAKS)
    at(rig, 0, {"flow": "yes"})
    assert at(rig, 1, {"alarm": "yes"})["conflict"] == ["flow", "alarm"]
    assert_unrolled(
        rig, at(rig, 20, {"alarm": "no", "flow": "no"}), [{"flow": "yes"}, *[{}] * 19, {"alarm": "no", "flow": "no"}]
    )


def test_readings_that_the_past_rules_out_start_the_filter_anew(tmp_path):
    rig = Rig(tmp_path, BREAKS)
    at(rig, 0, {"alarm": "yes"})
    repaired = at(rig, 1, {"alarm": None, "flow": "yes"})
    assert (repaired["status"], repaired["conflict"]) == ("impossible", ["flow"])
    assert_unrolled(rig, at(rig, 2, {"flow": "no"}), [{"flow": "yes"}, {"flow": "no"}])


def test_a_state_that_is_possible_never_underflows(tmp_path):
    rig = Rig(tmp_path, BREAKS + "expires: never")
    at(rig, 0, {"flow": "no"})
    assert numbers(at(rig, 10**5, {"flow": "yes"}), "pump")[0] == [1, 0]


def test_the_carried_belief_follows_names_through_an_edit(tmp_path):
    rig, steps = Rig(tmp_path, ROOM + PAUSED), [{"motion": "on"}] * 4
    at(rig, 0, {"motion": "on"})
    at(rig, 3)
    edited = """
timezone: UTC
clock: data
beliefs: [occupied]
variables:
  door: {states: [shut, open], previous: [door], strength: fixed}
  motion: {parents: [occupied], states: [off, on], table: {no: [0.8, 0.2], yes: [0.4, 0.6]}, strength: 100}
  occupied: {states: [no, yes], previous: [occupied], table: {no: [0.95, 0.05], yes: [0.1, 0.9]}, strength: 200}
"""
    rig.start(edited + PAUSED)
    assert_unrolled(rig, at(rig, 3), steps)
    rig.start(ROOM + PAUSED)
    assert_unrolled(rig, at(rig, 3), steps)
    turned = ROOM.replace("[no, yes]", "[yes, no]").replace("0.95, 0.05", "0.05, 0.95").replace("0.1, 0.9", "0.9, 0.1")
    before = at(rig, 3)["beliefs"]["occupied"]["p"]
    rig.start(turned + PAUSED)
    assert at(rig, 3)["beliefs"]["occupied"]["p"] == pytest.approx(before)


def test_a_belief_left_from_an_older_file_is_not_taken_up(tmp_path):
    rig = Rig(tmp_path, ROOM + PAUSED)
    at(rig, 0, {"motion": "on"})
    at(rig, 5)
    rig.start(ROOM.replace("previous: [occupied], table: {no: [0.95, 0.05], yes: [0.1, 0.9]}, ", "") + PAUSED)
    at(rig, 9)
    rig.start(ROOM + PAUSED)
    assert_unrolled(rig, at(rig, 9), [{"motion": "on"}])


@pytest.mark.parametrize("ahead", [0, 1, 2, 50])
def test_a_forecast_equals_the_unrolled_network(tmp_path, ahead):
    rig = Rig(tmp_path, COUPLED + PAUSED)
    at(rig, 0, {"heat": "hot"})
    at(rig, 2)
    answer = rig.agent.network.answer(
        ["wear", "heat"][: 1 + bool(ahead)], rig.agent.evidence("a", {"noise": "loud"}), ahead=ahead
    )
    steps = [{"heat": "hot"}, {"heat": "hot"}, {"heat": "hot", "noise": "loud"}]
    assert_unrolled(rig, answer, steps + [{}] * ahead)
    logs = [unrolled(rig.agent.spec.model, rig.agent.learner.parameters, steps[:end], "wear")[2] for end in (2, 3)]
    assert answer["log_evidence"] == pytest.approx(logs[1] - logs[0])


def test_decisions_use_the_carried_belief_and_its_variance(tmp_path):
    from scipy.stats import beta

    decision = "decisions: {heating: {given: [occupied], utility: {idle: {no: 0, yes: -1}, heat: {no: -3, yes: 0}}}}"
    rig = Rig(tmp_path, ROOM + PAUSED + decision)
    at(rig, 0, {"motion": "on"})
    at(rig, 6, {"motion": "off"})
    [decisions] = rig.agent.acting.current(rig.agent.rows_of("a"), T)
    steps = [{"motion": "on"}] * 6 + [{"motion": "off"}]
    (_, p), (_, variance), _ = unrolled(rig.agent.spec.model, rig.agent.learner.parameters, steps, "occupied")
    assert decisions["heating"]["expected_utility"] == pytest.approx({"idle": -p, "heat": -3 * (1 - p)})
    total = p * (1 - p) / variance - 1
    below = beta.cdf(0.75, p * total, (1 - p) * total)
    assert decisions["heating"]["p_best"] == pytest.approx(max(below, 1 - below), abs=1e-3)
