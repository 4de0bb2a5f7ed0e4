"""Through edits, resets and restarts, the stored copy stays the agent's own. The rig compares them at each commit."""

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
