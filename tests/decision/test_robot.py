"""A robot and the real daemon, through a real broker."""

import time
from datetime import datetime

import pytest

from tests.broker import Client
from tests.needs import ROOT
from tests.service.agents import SLOW_CROSSING

CROSSING = ROOT / "config" / "crossing.yaml"
DECISION = "agentd/crossing/decision/r1/kerb"


def report(client, robot="r1", **values):
    client.publish(f"agentd/crossing/observe/{robot}", {"values": values, "id": time.time_ns()})


def decided(client, verdict, action):
    return client.expect(DECISION, lambda document: (document["verdict"], document["action"]) == (verdict, action))


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def all_handled(client, mark):
    """Whatever the daemon sent before this has been heard."""
    report(client, mark, hurry="yes")
    client.expect(f"agentd/crossing/decision/{mark}/kerb")


@pytest.fixture
def crossing(daemon):
    """Starts the example, in which only the times that a test sets are short."""
    return lambda **settings: daemon(CROSSING, **SLOW_CROSSING | settings)


def test_it_listens_then_looks_then_goes_and_in_a_hurry_just_goes(crossing, client):
    crossing()
    report(client, hurry="no")
    assert decided(client, "refine", "stay")["refine"] == {"by": "observe", "variable": "sound"}
    request = client.expect("robot/r1/listen")
    assert (request["entity"], request["variable"]) == ("r1", "sound") and request["id"]
    report(client, sound="engine")
    assert client.expect("robot/r1/look")["id"] != request["id"]
    report(client, sight="clear")
    decided(client, "act", "cross")
    report(client, "r2", hurry="yes")
    assert client.expect("agentd/crossing/decision/r2/kerb")["action"] == "cross"
    assert [heard.topic for heard in client.on("robot/#")] == ["robot/r1/listen", "robot/r1/look"]


def test_it_does_not_drive_on_while_the_agent_is_thinking(daemon, client):
    lasting = {key: value for key, value in SLOW_CROSSING.items() if key.endswith(("KEEPALIVE", "EXPIRES", "FRESH"))}
    daemon(CROSSING, **lasting, DECISIONS__KERB__DEADLINE="2s")
    report(client, hurry="no", sound="quiet")
    decided(client, "act", "cross")
    report(client, sound="engine")
    thinking = decided(client, "refine", "stay")
    late = decided(client, "act", "stay")  # the look never comes
    assert seconds(late["time"]) - seconds(thinking["time"]) >= 1.5
    all_handled(client, "mark")
    since = [heard.document for heard in client.on(DECISION) if heard.document["time"] > thinking["time"]]
    assert {document["action"] for document in since} == {"stay"}
    assert len(client.on("robot/r1/look")) == 1


def test_it_does_not_drive_on_when_the_agent_is_blind(crossing, client):
    crossing(EXPIRES="1s", DECISIONS__KERB__REQUIRES="[]")
    report(client, hurry="yes")
    decided(client, "act", "cross")
    blind = decided(client, "act", "stay")
    assert blind["best"] == "cross" and "lost" in blind["reason"]
    assert not client.on("robot/#")


def test_it_does_not_drive_on_when_the_agent_is_dead_nor_on_what_queued_meanwhile(crossing, client, mosquitto):
    running = crossing()
    report(client, hurry="yes")
    first, repeated = decided(client, "act", "cross"), decided(client, "act", "cross")
    assert seconds(first["valid_until"]) - seconds(first["time"]) == pytest.approx(1, abs=0.01)
    assert repeated["valid_until"] > first["valid_until"]
    running.kill()
    died = time.time()
    client.expect("agentd/crossing/status", lambda status: status == "offline")
    assert all(seconds(heard.document["valid_until"]) <= died + 1.01 for heard in client.on(DECISION))

    report(client, hurry="yes", sight="clear")
    with Client(mosquitto.port) as late_joiner:
        running.start()
        assert late_joiner.expect(DECISION)["action"] == "stay"
        all_handled(late_joiner, "mark")
        assert {(heard.document["action"], heard.retained) for heard in late_joiner.on(DECISION)} == {("stay", False)}
        report(client, hurry="yes")
        decided(late_joiner, "act", "cross")


def test_it_does_not_drive_on_by_an_old_look(crossing, client):
    crossing(DECISIONS__KERB__PROBES__SIGHT__FRESH="1s")
    report(client, hurry="no", sound="engine")
    client.expect("robot/r1/look")
    report(client, sight="clear")
    decided(client, "act", "cross")
    decided(client, "act", "stay")  # the engine is still heard, and the look has expired
    all_handled(client, "mark")
    assert len(client.on("robot/r1/look")) == 1
    report(client, hurry="no", sound="engine")
    client.expect("robot/r1/look")


def test_a_label_is_requested_and_learned(daemon, client):
    daemon("""
name: parts
step: message
variables:
  part: {states: [good, bad], table: [0.75, 0.25], strength: 4}
beliefs: [part]
decisions:
  ship: {given: [part], utility: {hold: 0, ship: {good: 1, bad: -2}}, ask_label: {cost: 0.1, horizon: 100}}
""")
    client.publish("agentd/parts/observe/line", {"id": 1})
    assert client.expect("agentd/parts/request/line")["variable"] == "part"
    assert client.expect("agentd/parts/decision/line/ship")["refine"]["by"] == "learn"
    client.publish("agentd/parts/observe/line", {"labels": {"part": "bad"}})
    after = client.expect("agentd/parts/decision/line/ship")
    assert (after["verdict"], after["action"]) == ("act", "hold")
