"""How Gaussians and entities' own tables fade."""

import numpy as np
import pytest

from agentd.network.network import Network
from agentd.network.tables import tables_document
from tests.agent.driving import Rig, T
from tests.learning.test_entity_tables import PUMPS, teach
from tests.learning.test_gaussians import PUMP, rows, stream


def test_old_cases_fade(tmp_path):
    rig, noise = Rig(tmp_path, PUMP + "learning: {half_life: 1h}"), np.random.default_rng(5).normal(size=120)
    heats = noise + np.repeat([0, 30], 60)
    stream(rig, heats)
    weights, row = 2 ** (np.arange(-119, 1) / 60), rows(rig.agent.network)[0]
    assert row["cases"] == pytest.approx(weights.sum(), rel=0.02)
    assert row["mean"] == pytest.approx(np.average(heats, weights=weights), rel=0.01)


@pytest.mark.parametrize("half_life", ["1d", "30d"])
def test_a_change_of_the_half_life_loses_no_case_old_or_new(tmp_path, half_life):
    rig = Rig(tmp_path, PUMP + "learning: {half_life: 7d}")
    stream(rig, np.arange(30.0))
    rig.start(PUMP + f"learning: {{half_life: {half_life}}}")
    rig.agent.caught_up(T + 60 * 31)
    stream(rig, np.arange(30.0), start=32)
    assert rows(rig.agent.network)[0]["cases"] == pytest.approx(60, rel=0.03)


def test_the_time_of_a_pause_fades_nothing(tmp_path):
    rig = Rig(tmp_path, PUMP + "learning: {half_life: 1h}")
    stream(rig, np.arange(30.0))
    before = rows(rig.agent.network)[0]["cases"]
    rig.agent.learner.pause([1])
    stream(rig, [1.0, 2.0], start=600)
    rig.agent.learner.resume([1])
    stream(rig, [3.0], start=602)
    assert rows(rig.agent.network)[0]["cases"] == pytest.approx(before + 1, rel=0.05)


def test_own_cases_fade(tmp_path):
    rig = teach(Rig(tmp_path, PUMPS + "learning: {half_life: 10h}"))
    network = Network(rig.agent.spec.model, rig.agent.learner, entity="calm")
    before = tables_document(network)["variables"]["shake"]["rows"][0]["cases"]
    rig.observe(T + 2400 + 36_000, {"shake": "low"}, "rough")
    assert tables_document(network)["variables"]["shake"]["rows"][0]["cases"] == pytest.approx(before / 2, rel=0.02)


@pytest.mark.parametrize("half_life", ["2d", "30d"])
def test_a_change_of_the_half_life_loses_no_own_case_old_or_new(tmp_path, half_life):
    rig = teach(Rig(tmp_path, PUMPS + "learning: {half_life: 7d}"))
    before = rig.agent.learner.entity_tables.cases(1, "calm")[0].sum()
    rig.start(PUMPS + f"learning: {{half_life: {half_life}}}")
    rig.agent.caught_up(T + 2460)
    for step in range(11):
        rig.observe(T + 2520 + 60 * step, {"shake": "low"}, "calm", labels={"worn": "no"})
    assert rig.agent.learner.entity_tables.cases(1, "calm")[0].sum() == pytest.approx(before + 10, abs=1.5)


def test_the_time_of_a_pause_fades_no_own_cases(tmp_path):
    rig = teach(Rig(tmp_path, PUMPS + "learning: {half_life: 10h}"))
    learner = rig.agent.learner
    before = learner.entity_tables.cases(1, "calm")[0]
    learner.pause([1])
    rig.observe(T + 2400 + 36_000, {"shake": "low"}, "rough")
    learner.resume([1])
    rig.observe(T + 2460 + 36_000, {"shake": "low"}, "rough")
    assert learner.entity_tables.cases(1, "calm")[0] == pytest.approx(before, rel=0.02)
