from types import SimpleNamespace

import numpy as np
import pytest

from agentd.decision.probes import BURST
from tests.decision.problems import parity_among
from tests.decision.rig import Rig, kerb, read

SIGHT = "probes: {sight: {cost: 0.02, latency: 1s, fresh: 5s}}"
BOTH = "probes: {sound: {cost: 0.01, latency: 1s, fresh: 1s}, sight: {cost: 0.02, latency: 2s, fresh: 1s}}"


@pytest.fixture
def rig(tmp_path):
    return lambda *settings: Rig(read(tmp_path, kerb(*settings)))


def test_it_asks_once_holds_back_and_acts_on_the_answer(rig):
    rig = rig(SIGHT)
    first = rig.message(0, hurry="no")
    assert (first["refine"], first["action"], first["best"]) == (
        {"by": "observe", "variable": "sight"},
        "stay",
        "cross",
    )
    rig.message(0.5, hurry="yes")
    last = rig.message(1, sight="clear")
    assert (last["verdict"], last["refine"], last["action"]) == ("act", None, "cross")
    rig.message(2, hurry="no")
    assert rig.asked == ["sight"]
    assert len(rig.published) == 2


def test_a_repeated_verdict_says_that_it_is_waiting(rig):
    rig = rig(SIGHT, "valid_for: 1s")
    assert "looking at sight is worth" in rig.message(0, hurry="no")["reason"]
    assert rig.tick(0.5)["reason"] == "waiting for sight"


def test_expiry_alone_requests_nothing_but_the_next_message_does(rig):
    rig = rig(SIGHT)
    rig.message(0, hurry="no")
    rig.message(1, sight="clear")
    assert rig.update(6, sight=None)["verdict"] == "act"
    rig.tick(100)
    assert rig.asked == ["sight"]
    refining = rig.message(101, hurry="no")
    assert (refining["verdict"], refining["action"]) == ("refine", "cross")  # committed, and it still leads
    assert rig.asked == ["sight", "sight"]


def test_a_warning_that_expires_is_no_reason_to_go_without_looking_again(rig):
    rig = rig(SIGHT)
    rig.message(0, hurry="no")
    assert rig.message(1, sight="lights")["action"] == "stay"
    assert rig.update(6, sight=None)["action"] == "stay"
    rig.decider.republish()
    waiting = rig.update(7)
    assert (waiting["verdict"], waiting["action"], waiting["best"]) == ("act", "stay", "cross")
    assert "waits for a new message" in waiting["reason"]
    rig.message(8)
    assert rig.message(9, sight="clear")["action"] == "cross"
    assert rig.asked == ["sight", "sight"]


def test_new_evidence_does_not_restart_the_deadline(rig):
    rig = rig(SIGHT, "deadline: 3s")
    for tenth in range(30):
        assert rig.message(tenth / 10, hurry=("no", "yes")[tenth % 2])["verdict"] == "refine"
    assert not len(rig.decider.due(2.99))
    late = rig.tick(3)
    assert (late["verdict"], late["action"]) == ("act", "cross")
    assert "deadline" in late["reason"]
    assert not len(rig.decider.due(1e6))


def test_evidence_that_settles_the_matter_ends_the_wait(rig):
    rig = rig(SIGHT)
    rig.message(0, hurry="no")
    assert rig.message(0.2, car="none")["action"] == "cross"


def test_a_silent_probe_gives_way_to_another_before_the_deadline(rig):
    rig = rig(BOTH, "delay_cost: 0.01")
    assert rig.message(0, hurry="no")["refine"]["variable"] == "sight"
    assert rig.tick(7)["refine"]["variable"] == "sound"
    assert rig.message(8, sound="engine")["action"] == "stay"


def test_where_time_is_dear_it_gives_up_on_a_silent_probe_early(rig):
    rig = rig(SIGHT, "delay_cost: 0.3")
    assert rig.message(0, hurry="no")["verdict"] == "refine"
    assert rig.tick(2)["verdict"] == "act"


def test_a_dead_probe_is_asked_ever_more_rarely_and_valued_ever_less(rig):
    rig = rig(SIGHT, "deadline: 2s")
    for second in range(1500):
        rig.message(second, hurry="no")
    gaps = np.diff([now for now, _, _ in rig.requests])
    assert 4 <= len(gaps) <= 9
    assert gaps[0] >= 5 and (np.diff(gaps) > 0).all()
    values = [document["options"][0]["value"] for _, document in rig.published if document["refine"]]
    assert values[1] == pytest.approx(0.8 * values[0], rel=0.01)
    assert values[-1] < 0.4 * values[0]
    assert rig.message(1e5, hurry="no")["options"][0]["value"] == pytest.approx(values[0])  # it may have been repaired


def test_answers_that_outlive_each_other_do_not_go_round_for_ever():
    model, decision = parity_among(0)
    rig = Rig(SimpleNamespace(model=model, decisions=[decision]))
    rig.message(0)
    for answered in range(10):
        if answered < len(rig.requests):
            now, _, variable = rig.requests[answered]
            rig.message(now + 4, **{"key": None, "lock": None, variable: "s0"})
    assert sorted(rig.asked) == ["key", "lock"]


def test_a_device_that_withdraws_each_answer_is_rationed(rig):
    rig = rig(SIGHT)
    rig.message(0, hurry="no")
    for turn in range(1, 200):
        rig.message(turn / 100, sight="clear" if turn % 2 else None)
    assert len(rig.requests) == BURST


def test_an_empty_answer_is_no_reason_to_ask_again(rig):
    rig = rig(SIGHT)
    for tenth in range(120):
        rig.message(tenth / 10, hurry="no", sight=None)
    assert rig.asked == ["sight"]


def test_decisions_share_a_request(tmp_path):
    text = kerb(SIGHT) + "  twin: {given: [car], utility: {stay: 0, cross: {none: 1, coming: -30}}, " + SIGHT + "}"
    rig = Rig(read(tmp_path, text))
    rig.message(0, hurry="no")
    assert [document["verdict"] for _, document in rig.published] == ["refine", "refine"]
    assert rig.asked == ["sight"]


def test_a_restart_keeps_the_deadline_and_the_back_off(tmp_path):
    spec = read(tmp_path, kerb(SIGHT, "deadline: 3s"))
    before = Rig(spec)
    before.message(0, hurry="no")
    after = Rig(spec, before.stored)
    assert after.update(1, hurry="no")["verdict"] == "refine"
    assert after.tick(3)["verdict"] == "act"
    again = Rig(read(tmp_path, kerb("probes: {sound: {cost: 9}, sight: {cost: 0.02}}")), after.stored)
    assert again.message(4, hurry="no")["verdict"] == "act"
    assert not after.requests and not again.requests


def test_the_deadline_moves_with_a_clock_that_is_set_back(rig):
    rig = rig(SIGHT, "deadline: 3s")
    rig.message(5000, hurry="no")
    rig.decider.shift(-3600)
    assert [rig.tick(now)["verdict"] for now in (1402, 1403)] == ["refine", "act"]
