import json

import pytest

import agentd
from agentd.network.tables import tables_document
from tests.needs import CASES, ROOT


def test_check_passes_the_example_agent(cli):
    report = cli("check", ROOT / "config" / "occupancy.yaml", "--strict", "--json").json
    assert (report["parameters"], report["joint_parameters"], report["plan"]["fits"]) == (15, 39, True)


def test_check_gives_the_line_of_warnings_and_mistakes(cli, tmp_path):
    assert "sprinkler.yaml:6: warning: WetGrass" in cli("check", CASES / "sprinkler.yaml", "--strict", status=2).stdout
    (tmp_path / "a.yaml").write_text("variables:\n  a: {stats: [x]}")
    assert "a.yaml:2: " in cli("check", tmp_path / "a.yaml", status=2).stderr


def test_show_has_a_row_for_each_combination_and_no_helper(cli):
    variables = cli("show", CASES / "fever.yaml", "--json").json["variables"]
    assert list(variables) == ["Cold", "Flu", "Malaria", "Fever", "Ill"]
    fever = variables["Fever"]
    assert fever["parents"] == variables["Ill"]["parents"] == ["Cold", "Flu", "Malaria"]
    assert fever["rows"][6]["given"] == {"Cold": "yes", "Flu": "yes", "Malaria": "no"}
    assert fever["rows"][6]["p"]["yes"] == pytest.approx(0.88)
    assert fever["noisy_or"]["causes"]["Flu"]["variance"] == pytest.approx(0.8 * 0.2 / 11)
    text = cli("show", CASES / "fever.yaml").stdout
    assert "noisy OR" in text and "(by " not in text + json.dumps(variables)


def test_python_names_parents_as_the_file_does():
    assert agentd.load(CASES / "fever.yaml").variables["Fever"].parents == ("Cold", "Flu", "Malaria")
    assert agentd.load(ROOT / "config" / "occupancy-temporal.yaml").variables["Occupancy"].parents == ()


def test_show_says_what_is_paused_and_which_labels_are_biased(cli, tmp_path):
    agent, data = tmp_path / "a.yaml", tmp_path / "a.csv"
    agent.write_text("variables: {worn: {states: [no, yes]}, noise: {parents: worn, bins: 1}}\nbeliefs: worn")
    rows = (f"{1_800_000_000 + 60 * row},{row % 3},{'' if row % 20 else 'yes'}\n" for row in range(5000))
    data.write_text("time,noise,worn\n" + "".join(rows))
    cli("learn", agent, data)
    cli("learning", "pause", agent, "noise")
    worn, noise = cli("show", agent, "--json").json["variables"].values()
    assert ("paused" in worn, noise["paused"], "label_bias" in noise) == (False, True, False)
    text = cli("show", agent).stdout
    assert worn["label_bias"] in text and "noise is paused" in text


def test_the_default_strength_can_be_fixed(cli):
    answer = cli("ask", CASES / "sprinkler.yaml", "Rain", "--strength", "fixed", "--json").json
    assert answer["beliefs"]["Rain"]["variance"] == {"no": 0, "yes": 0}


def test_export_does_not_replace_the_network_that_an_agent_starts_from(cli, tmp_path):
    cli("export", CASES / "sprinkler.yaml", tmp_path / "a.bif")
    (tmp_path / "a.yaml").write_text("network: a.bif")
    assert "count twice" in cli("export", tmp_path / "a.yaml", tmp_path / "a.bif", status=2).stderr


def test_shared_rows_show_the_same_cases_without_the_prior():
    network = agentd.load(CASES / "burglary.yaml")
    network.learn({"Burglary": True, "Earthquake": False, "Alarm": True})
    rows = tables_document(network, ["alarm"])["variables"]["Alarm"]["rows"]
    assert [row["cases"] for row in rows] == [0, 0, 1, 1]
    p, (low, high) = rows[3]["p"]["true"], rows[3]["interval"]["true"]
    assert (p, rows[3]["variance"]["true"]) == pytest.approx((10.5 / 11, p * (1 - p) / 12))
    assert low < p < high


def test_a_rule_with_forty_parents_shows_one_at_a_time(tmp_path):
    causes = {f"x{number}": 0.5 for number in range(40)}
    variables = {name: {"states": [0, 1]} for name in causes} | {
        "y": {"states": [0, 1], "noisy_or": {"causes": causes}}
    }
    (tmp_path / "a.yaml").write_text(json.dumps({"variables": variables}))
    rows = tables_document(agentd.load(tmp_path / "a.yaml"))["variables"]["y"]["rows"]
    assert [row["p"]["1"] for row in rows] == [0] + [0.5] * 40
