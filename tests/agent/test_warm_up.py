import pytest

from agentd.decision import appraisal
from tests.agent.driving import Rig

KERB = """
variables:
  speed: %s
  car: {states: [none, coming], table: [0.9, 0.1]}
  sound: {parents: [car], states: [quiet, engine], table: {none: [0.9, 0.1], coming: [0.1, 0.9]}}
beliefs: [car]
decisions:
  kerb:
    given: [car]
    utility: {stay: 0, cross: {none: 1, coming: -20}}
    requires: [speed]
    probes: {sound: {cost: 0.01}}
"""


@pytest.mark.parametrize("speed", ["{states: [low, high]}", "{bins: [5], soft: 1}"])
def test_the_search_for_probes_is_compiled_before_a_deadline_runs(tmp_path, monkeypatch, speed):
    agent, searches = Rig(tmp_path, KERB % speed).agent, []
    monkeypatch.setattr(appraisal, "search", lambda *arguments: searches.append(arguments))
    agent.warm_up()
    assert searches and not agent.entities.names
