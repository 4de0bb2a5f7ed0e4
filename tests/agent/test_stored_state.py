"""Through edits, resets and restarts, the stored copy stays the agent's own. The rig compares them at each commit."""

import json

import numpy as np
import pytest

from agentd.network.tables import tables_document
from tests.agent.driving import Rig, T

ROOM = """
timezone: UTC
variables:
  occupied: {states: [no, yes]}
  light: {parents: [occupied], bins: [50, 200]}
  motion: {parents: [occupied], states: [off, on]}
  heat: {parents: [occupied], gaussian: true}
beliefs: [occupied]
"""
EDITS = [
    ("[no, yes]", "[yes, no]"),
    ("[50, 200]", "[20, 50, 300]"),
    ("variables:", "variables:\n  door: {states: [shut, open]}"),
    ("beliefs: [occupied]", "beliefs: [motion]"),
    ("timezone: UTC", "timezone: UTC\nlearning: {half_life: 2h}"),
    ("[off, on]", "[off, on], per_entity: true"),
    ("occupied: {", "occupied: {previous: [occupied], "),
]


def live(rig, rng, start, steps=60):
    for step in range(start, start + steps):
        occupied, now = bool(step // 7 % 2), T + 60 * step
        values = {"light": rng.uniform(0, 100 + 250 * occupied), "motion": bool(rng.random() < 0.2 + 0.5 * occupied)}
        rig.observe(now, values | {"heat": rng.normal(occupied)}, "ab"[step % 2], labels={"occupied": occupied})
        if step % 10 == 9:
            rig.observe(now, {}, "a", labels={"occupied": not occupied}, time=now - 60 * int(rng.integers(2, 80)))
    return start + steps


def restarted(rig, step, text=None):
    rig.start(text)
    rig.agent.caught_up(T + 60 * step)
    rig.tick(T + 60 * step)


@pytest.mark.parametrize("seed", range(len(EDITS)))
def test_a_restart_after_edits_and_resets_changes_nothing(tmp_path, seed):
    rig, rng = Rig(tmp_path, ROOM), np.random.default_rng(seed)
    step = live(rig, rng, 0)
    for edit in (seed, *rng.integers(len(EDITS), size=2)):
        restarted(rig, step, ROOM.replace(*EDITS[edit]))
        step = live(rig, rng, step)
        rig.agent.learner.reset([1, 2])
        step = live(rig, rng, step, int(rng.integers(2)) * 20)
        rig.agent.learner.undo_reset([1, 2])
        rig.tick(T + 60 * step)
    before = tables_document(rig.agent.network)
    restarted(rig, step)
    assert tables_document(rig.agent.network) == before


def mixed_agent(rng):
    """Features in combination, drawn at random."""
    plain, child = {"states": ["no", "yes"]}, {"states": ["no", "yes"], "parents": ["t"]}
    numbers = [{"bins": [0, 1]}, {"gaussian": True}, {"bins": "auto"}, {"bins": [0, 1], "soft": 0.3}]
    forms = [
        {"t": plain, "a": child},
        {"t": plain | {"previous": ["t"]}, "a": child | {"previous": ["a"]}},
        {"t": plain | {"logistic": {"of": ["a"], "drift": 1}}, "a": plain},
        {"t": plain | {"noisy_or": {"causes": {"a": 0.7}, "leak": 0.1}}, "a": plain},
    ]
    variables = rng.choice(forms) | {"x": rng.choice(numbers) | {"parents": ["t"]}}
    variables["y"] = {"bins": [0, 1], "parents": ["t"], "per_entity": bool(rng.integers(2))}
    learning = {"label_window": "40m"} | rng.choice([{}, {"half_life": "30m"}])
    clock = str(rng.choice(["wall", "data"]))
    return json.dumps(
        {"timezone": "UTC", "clock": clock, "variables": variables, "beliefs": ["t"], "learning": learning}
    )


@pytest.mark.parametrize("seed", range(12))
def test_an_agent_that_restarts_at_random_believes_what_a_steady_one_does(tmp_path, seed):
    rng, now = np.random.default_rng(seed), T
    text = mixed_agent(rng)
    steady, restarting = Rig(tmp_path, text), Rig(tmp_path, text)
    for step in range(120):
        now, true = now + int(rng.choice([7, 20, 45, 60, 200])), bool(step // 9 % 2)
        values = {"a": true != (rng.random() < 0.2), "x": rng.normal(true), "y": rng.normal(true)}
        label = {"labels": {"t": bool(rng.random() < 0.1) != true}, "time": now - int(rng.choice([0, 0, 600]))}
        topic = f"agentd/room/observe/e{rng.integers(3)}"
        messages = [(topic, {"values": values, "time": now}), *[(topic, label)] * (rng.random() < 0.4)]
        for rig in (steady, restarting):
            rig.tick(now)
        ours, theirs = (rig.send(now, *messages).beliefs for rig in (steady, restarting))
        assert ours.p == pytest.approx(theirs.p) and ours.variance == pytest.approx(theirs.variance)
        if rng.random() < 0.08:
            restarting.start()
            for rig in (steady, restarting):
                rig.agent.caught_up(now)
