import numpy as np
import pytest

import agentd
from agentd.agentfile.reader import read_agent
from agentd.agentfile.writer import write_agent
from agentd.errors import BadInput
from agentd.formats.files import write_model
from agentd.model.parameters import Parameters
from agentd.network.network import Network
from tests.needs import CASES
from tests.oracle import random_model


def assert_same_tables(one, other):
    assert [(each.name, each.states, each.parents, each.edges) for each in one.model.nodes] == [
        (each.name, each.states, each.parents, each.edges) for each in other.model.nodes
    ]
    for position, variable in enumerate(one.model.nodes):
        assert len(variable.table.p) == len(other.model.nodes[position].table.p)
        np.testing.assert_allclose(*(each.parameters.dense(each.model, position) for each in (one, other)))
    np.testing.assert_allclose(*(each.parameters.total[each.model.layout.row_of] for each in (one, other)))


@pytest.mark.parametrize("name", ["awkward", "burglary", "crossing", "doubt", "fever"])
def test_what_was_learned_comes_back(name, tmp_path):
    network = agentd.load(CASES / f"{name}.yaml")
    for state in (0, -1, -1):
        network.learn({variable.name: variable.states[state] for variable in network.variables.values()})
    write_agent(CASES / f"{name}.yaml", network, tmp_path / "out.yaml")
    assert_same_tables(network, agentd.load(tmp_path / "out.yaml"))


def test_a_model_file_becomes_an_agent_file(tmp_path):
    model = random_model(np.random.default_rng(0), zeros=0.2)
    write_model(model, Parameters.prior(model), tmp_path / "in.bif")
    network = agentd.load(tmp_path / "in.bif", strength=33)
    write_agent(tmp_path / "in.bif", network, tmp_path / "out.yaml")
    assert_same_tables(network, agentd.load(tmp_path / "out.yaml"))


def test_settings_are_kept_and_the_old_state_is_left_behind(agent, tmp_path):
    spec = agent("""
        state: elsewhere/a.db
        mqtt: {url: mqtts://broker, username: me, password: 007, ca_file: ca.pem}
        variables: {warm: {parents: [heating], states: [true, 01, "null", "a: b", 1.0]}}
        inputs: {warm: {topic: "a/{entity}", map: {1: 01, x: null}}}
        decisions: {heating: {given: [warm], utility: {on: {"*": 1e-7}, off: {"*": 0}}}}
    """)
    (tmp_path / "elsewhere").mkdir()
    out = tmp_path / "elsewhere" / "a.yaml"
    write_agent(spec.path, agentd.load(spec.path), out)
    again = read_agent(out)
    assert again.state == out.parent / "elsewhere" / f"a.{again.generation}.db"
    assert (again.mqtt.stated_password, again.mqtt.ca_file.resolve()) == ("007", tmp_path / "ca.pem")
    assert out.stat().st_mode & 0o077 == 0
    assert again.model.nodes[0].states == ("true", "01", "null", "a: b", "1.0")
    assert (again.inputs[0].map, again.decisions[0].outcomes) == ({"1": "01", "x": None}, (0,))
    assert again.decisions[0].utility.max() == 1e-7


def test_a_cluster_is_kept_with_its_password_and_its_authority(agent, tmp_path):
    spec = agent("""
        cluster: {url: "tls://me:secret@127.0.0.1:1", ca_file: ca.pem}
        variables: {warm: {states: [no, yes]}}
    """)
    (tmp_path / "elsewhere").mkdir()
    write_agent(spec.path, Network(spec.model), out := tmp_path / "elsewhere" / "out.yaml")
    assert read_agent(out).cluster.ca_file.resolve() == tmp_path / "ca.pem"
    assert out.stat().st_mode & 0o077 == 0


def test_an_export_keeps_its_strength_under_another_default(agent, tmp_path, monkeypatch):
    spec = agent("variables: {warm: {states: [no, yes], table: [0.5, 0.5]}}")
    with monkeypatch.context() as patch:
        patch.setenv("AGENTD_LEARNING__STRENGTH", "40")
        write_agent(spec.path, network := agentd.load(spec.path), tmp_path / "out.yaml")
    assert_same_tables(network, agentd.load(tmp_path / "out.yaml"))


def test_a_generation_is_a_plain_word_that_only_the_file_gives(agent):
    text = "variables: {warm: {states: [no, yes]}}\nstate: a.db\ngeneration: "
    assert agent(text + "02").state.name == "a.02.db"
    with pytest.raises(BadInput, match="digits or small letters"):
        agent(text + "../b")
    with pytest.raises(BadInput, match="write it in the file"):
        agent(text + "2", environ={"AGENTD_GENERATION": "1"})
