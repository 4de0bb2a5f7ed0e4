import json
import math
import random
import re

import numpy as np
import pytest

from agentd.agentfile.reader import read_agent
from agentd.errors import BadInput
from tests.needs import CASES, ROOT

COIN = "variables:\n  coin: {states: [no, yes], table: [0.4, 0.6]}\n"
CHILD = COIN + "  seen:\n    parents: [coin]\n    states: [a, b]\n"
NETWORK = """network n {}
variable rain { type discrete [2] {no, yes}; }
variable wet { type discrete [2] {dry, soaked}; }
probability (rain) { table 0.7, 0.3; }
probability (wet | rain) { (no) 0.9, 0.1; (yes) 0.2, 0.8; }
"""


def test_defaults(agent, tmp_path):
    spec = agent(COIN, "my+office.yaml")
    assert (spec.name, spec.step, spec.clock, spec.expires) == ("my_office", 60, "wall", 25 * 3600)
    assert spec.state == tmp_path / "state" / "agentd" / "my_office.db"
    assert (spec.inference.memory, spec.policy.label_window, spec.policy.half_life) == (10**9, 7 * 86400, None)


def test_paths_are_relative_to_the_file(agent, tmp_path):
    spec = agent(COIN + "state: kept/a.db\nmqtt: {url: mqtts://broker, ca_file: ca.pem}")
    assert (spec.state, spec.mqtt.ca_file) == (tmp_path / "kept/a.db", tmp_path / "ca.pem")


def test_the_policy_has_what_inputs_say_of_labels(agent):
    inputs = "inputs:\n  coin: {topic: a, label: true, otherwise: no}\n  seen: {topic: b, teaches: coin}\n"
    policy = agent(CHILD + inputs + "beliefs: coin\nstep: message\nlearning: {half_life: 2d}").policy
    assert (policy.beliefs, policy.step, policy.half_life) == ((0,), None, 172800)
    assert (policy.otherwise, policy.teaches) == ({0: 0}, {1: 0})


def test_names_keep_their_spelling_and_never_collide(agent):
    names = ["true", "1", "1.0", "01", "1.10", "True", "1e3", "0x10", "2024-01-01", "12:30", "on"]
    rows = ", ".join(f"{name}: [{number / 20}, {1 - number / 20}]" for number, name in enumerate(names))
    child = f"{{parents: [3], states: [a, b], table: {{{rows}}}}}"
    model = agent(f"variables:\n  3: {{states: [{', '.join(names)}]}}\n  y: {child}").model
    assert list(model.variables["3"].states) == names
    np.testing.assert_allclose(model.variables["y"].table.dense()[:, 0], np.arange(len(names)) / 20)


def test_rows_under_one_list_share_counts():
    table = read_agent(CASES / "awkward.yaml").model.variables["alarm"].table
    np.testing.assert_allclose(table.dense()[..., 0], [[0.99, 0.5, 0.99], [0.3, 0.4, 0.9]])
    assert len(table.p) == 5
    assert read_agent(CASES / "burglary.yaml").model.variables["Alarm"].table.row_of.tolist() == [[0, 1], [2, 2]]


def test_a_variable_without_a_table_starts_at_one_count_a_state(agent):
    variable = agent("variables: {lux: {bins: [50, 200]}}").model.variables["lux"]
    assert (variable.states, variable.state(50)) == (("<50", "50..200", ">=200"), 1)
    assert (variable.table.strength.tolist(), variable.table.stated.tolist()) == ([3], [False])


def test_the_strength_argument_replaces_only_the_default(agent):
    text = """
        learning: {strength: 50}
        variables:
          plain: &coin {states: [a, b], table: [0.5, 0.5]}
          own: {<<: *coin, strength: 4}
          sure: {strength: fixed, <<: *coin}
          blank: {states: [a, b]}
    """
    for strength, default in ((None, 50), (100, 100)):
        nodes = agent(text, strength=strength).model.nodes
        assert [variable.table.strength[0] for variable in nodes] == [default, 4, math.inf, 2]
    with pytest.raises(BadInput, match="not a strength"):
        agent(text, strength=math.nan)


def test_each_row_can_have_its_own_strength(agent):
    spec = agent(CHILD + "    table: {yes: [1, 0], no: [0.5, 0.5]}\n    strength: {no: 3, yes: fixed}")
    table = spec.model.variables["seen"].table
    assert table.strength[table.row_of].tolist() == [3, math.inf]


def test_a_decision_can_be_a_parent(agent):
    spec = agent("""
        variables: {warm: {parents: [heating], states: [no, yes]}}
        decisions: {heating: {given: [warm], utility: {heat: {no: -1, yes: 1}, idle: {no: 0, yes: 2}}}}
    """)
    heating = spec.model.variables["heating"]
    assert (heating.states, heating.table.strength.tolist()) == (("heat", "idle"), [math.inf])
    assert spec.decisions[0].outcomes == (0,)


def test_variables_add_to_a_network_and_override_its_keys(agent, tmp_path):
    (tmp_path / "n.bif").write_text(NETWORK)
    text = """
        network: n.bif
        variables:
          hose: {states: [off, on]}
          rain: {strength: fixed}
          wet: {bins: [40], parents: [hose, rain]}
    """
    rain, wet, _ = agent(text, strength=7).model.nodes
    assert rain.table.strength.tolist() == [math.inf]
    assert (wet.states, wet.state(41), wet.table.strength.tolist()) == (("dry", "soaked"), 1, [7] * 4)
    np.testing.assert_allclose(wet.table.dense()[..., 0], [[0.9, 0.2], [0.9, 0.2]])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rain: {states: [yes, no]}", "another order"),
        ("rain: {states: [no, yes, hail], table: [0.5, 0.4, 0.1]}", "wet needs its own `table`"),
        ("wet: {parents: []}", "no longer has the parent rain"),
        ("wett: {strength: 3}", 'did you mean "wet"'),
    ],
)
def test_an_override_that_would_scramble_a_table_is_refused(agent, tmp_path, override, message):
    (tmp_path / "n.bif").write_text(NETWORK)
    with pytest.raises(BadInput, match=f"a.yaml:3: .*{message}"):
        agent(f"network: n.bif\nvariables:\n  {override}")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "this is empty"),
        ("- a", 1, "not an agent file"),
        ("name: x", 1, "needs `variables`"),
        (COIN + "belief: [coin]", 3, 'no key "belief"; did you mean "beliefs"'),
        (COIN + "beliefs:\n- coin\n- coyn", 5, 'did you mean "coin"'),
        (COIN + "learning:\n  halflife: 2d", 4, 'did you mean "half_life"'),
        (COIN + "inputs:\n  coin:\n    topik: a", 5, 'did you mean "topic"'),
        (COIN + "inputs:\n  coin:\n    topic: a\n    default: maybe", 6, 'no state "maybe"'),
        (COIN + "decisions:\n  d: {given: [coin]}", 4, 'needs the key "utility"'),
        (COIN + "step: 60", 3, "not a duration"),
        (COIN + "step: 0s", 3, "a step lasts"),
        (COIN + "clock: wal", 3, "'wall' or 'data'"),
        (COIN + "timezone: Europe/Pariss", 3, 'did you mean "Europe/Paris"'),
        (COIN + "name: ../x", 3, "cannot have /"),
        (COIN + "home_assistant: maybe", 3, "true or false"),
        (COIN + "network: gone.bif", 3, "gone.bif"),
        (COIN + "  coin: {states: [a]}", 3, "already on line 2"),
        (COIN + "---\nname: x", 3, "second document"),
        (COIN + "\tname: x", 3, "not tabs"),
        (COIN + "inputs: {coin: {topic: “a/b”}}", 3, "curly quote"),
        (COIN + "\xa0\xa0b: {states: [a, b]}", 3, "no-break spaces"),
        ("name:\xa0x\n" + COIN, 1, "no-break spaces"),
        (f"```yaml\n{COIN}```", 1, "Markdown"),
        (COIN + "name: !secret x", 3, "is a tag"),
        (COIN + "inputs: {coin: {topic: a/{entity}/b}}", 3, "in quotes"),
        (COIN + "  b: {states:[a, b]}", 3, ""),
        (COIN + "  b: {states: [a, b, a]}", 3, '"a" is named twice'),
        (COIN + "  b: {states: [null, a]}", 3, '"null" in quotes'),
        (COIN + "  b:\n    states: a, b", 4, "in brackets"),
        (COIN + "  b: {bins: [2, 1]}", 3, "1 follows 2"),
        (COIN + "  b: {bins: [1, 2], states: [a, b]}", 3, "needs 1 inner edges"),
        (COIN + "  b: {parents: [coyn], states: [a]}", 3, 'did you mean "coin"'),
        (COIN + "  b: {parents: [c], states: [a]}\n  c: {parents: [b], states: [a]}", 3, "cycle"),
        (CHILD + "    table:\n      no: [0.5, 0.5]\n      yes: [0.5, 0.6]", 8, "coin=yes sums to 1.1"),
        (CHILD + "    table:\n      no: [50, 50]\n      yes: [1, 0]", 7, "not percentages"),
        (CHILD + "    table:\n      no: [0.5, 0.5]\n      yse: [1, 0]", 8, 'did you mean "yes"'),
        (CHILD + "    table: {no: [0.5, 0.5]}", 6, "no row for coin=yes"),
        (CHILD + "    table: {no: [1, 0], false: [0, 1]}", 6, "the same state"),
        (CHILD + "    table: {*: [1, 0]}", 6, '"*" in quotes'),
        (CHILD + "    table: [0,5, 0,5]", 6, "has 4 entries"),
        (CHILD + "    table: [.nan, 1]", 6, "not a number"),
        (CHILD + "    table: [[1, 0], [0, 1]]", 6, "list of lists"),
        (CHILD + "    table: {'*': {a: 1, b: 0}}", 6, "more levels"),
        (CHILD + "    strength: 0", 6, "not a strength"),
        (CHILD + "    per: 1h", 6, "add `previous`"),
        (CHILD + "    previous: [seen]\nstep: message", 6, "must be a duration"),
        (CHILD + "    function: or\n    table: [1, 0]", 7, "keep one"),
        (CHILD + "    noisy_or: {causes: {coin: 1.5}}", 6, "less than or equal to 1"),
        (COIN + "  b: {states: [a, b, c], noisy_or: {causes: {coin: 0.5}}}", 3, "two states"),
        (COIN + "cluster: {url: http://x}", 3, "not a NATS server"),
        (COIN + "  bet: {states: [a, b], logistic: [coin]}\ncluster: {url: 'nats://127.0.0.1'}", 4, "cannot merge"),
        ("variables:\n  a: {bins: [1]}\n  b: {parents: a, states: [x], table: {0: [1], 1: [1]}}", 3, 'no state "0"'),
    ],
)
def test_a_mistake_gets_its_line_and_cause(agent, text, line, message):
    with pytest.raises(BadInput, match=f"a.yaml:{line}: .*{re.escape(message)}"):
        agent(text)


def test_limits_hold_before_anything_is_expanded(agent):
    bomb = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 70))
    chain = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
    roots = [f"p{n}" for n in range(28)]
    wide = "".join(f"  {name}: {{states: [a, b]}}\n" for name in roots)
    for text, message in (
        (bomb, "more than 5,000,000 values"),
        (chain, "nested more than"),
        ("a: " + "[" * 100_000, "nested more than"),
        ("a: &a [*a]", "no anchor"),
        (f"variables:\n{wide}  x: {{states: [a, b], parents: {roots}, table: [1, 0]}}", ":30: .*`noisy_or`"),
    ):
        with pytest.raises(BadInput, match=message):
            agent(text)


def test_the_environment_overrides_any_key(agent):
    environ = {
        "AGENTD_MQTT__USERNAME": "007",
        "AGENTD_MQTT__PASSWORD": "{null",
        "AGENTD_VARIABLES__COIN__TABLE": "[0.1, 0.9]",
        "AGENTD_LEARNING__ENABLED": "false",
        "AGENTD_HTTP__LISTEN": "[::1]:9000",
        "AGENTD_STEP": "5s",
        "AGENTD_SERVICE_PORT": "not ours",
    }
    spec = agent("variables: {Coin: &c {states: [a, b]}, twin: *c}", environ=environ)
    assert (spec.mqtt.user, spec.mqtt.stated_password, spec.step) == ("007", "{null", 5)
    assert (spec.learning.enabled, spec.http.address) == (False, ("::1", 9000))
    assert [variable.table.p[0, 0] for variable in spec.model.nodes] == [0.1, 0.5]


@pytest.mark.parametrize(
    ("text", "environ", "place"),
    [
        ("", {"AGENTD_MQTT__PASWORD": "hunter2"}, "AGENTD_MQTT__PASWORD"),
        ("", {"AGENTD_MQT__PASSWORD": "hunter2"}, "AGENTD_MQT__PASSWORD"),
        ("", {"AGENTD_MQTT__URL": "mqt://me:hunter2@broker"}, "AGENTD_MQTT__URL"),
        ("", {"AGENTD_MQTT": "mqtt://me:hunter2@broker"}, "AGENTD_MQTT"),
        ("mqtt: {session: x}", {"AGENTD_MQTT__PASSWORD": "hunter2"}, "a.yaml:3"),
        ("mqtt: {password:hunter2}", {}, "a.yaml:3"),
        ("mqtt: {password hunter2}", {}, "a.yaml:3"),
        ("mqtt: {password: a,hunter2}", {}, "a.yaml:3"),
        ("mqtt: {password: *hunter2}", {}, "a.yaml:3"),
        ("mqtt: {password: !hunter2 }", {}, "a.yaml:3"),
        ("mqtt: {password: !hunter2!x }", {}, "a.yaml:3"),
        ("mqtt: {password: [hunter2]}", {}, "a.yaml:3"),
        ("mqtt: {password: 'hunter2}", {}, "a.yaml:3"),
    ],
)
def test_no_error_repeats_a_password(agent, text, environ, place):
    with pytest.raises(BadInput, match=place) as raised:
        agent(COIN + text, environ=environ)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("---\r\nvariables:\r\n  Tür: {states: [zu]}\r\ninputs:\r\n...".encode(encoding))
    assert list(read_agent(tmp_path / "a.yaml").model.variables) == ["Tür"]


def test_json_is_an_agent_file_too(agent):
    assert agent(json.dumps({"variables": {"🚪": {"states": ["a"]}}})).model.nodes[0].name == "🚪"


def test_damaged_files_give_only_clean_errors(agent):
    rng = random.Random(1)
    samples = [path.read_text() for path in (*sorted(CASES.glob("*.yaml")), ROOT / "config" / "occupancy.yaml")]
    junk = [
        "",
        "null",
        "[]",
        "{}",
        "true",
        "-1",
        "1e999",
        "9" * 400,
        '"*"',
        "[[1]]",
        "{a: 1}",
        '"\\0"',
        "\n",
        "? ",
        "&a",
    ]
    for _ in range(400):
        pieces = re.findall(r"[\w.]+|\[[^][]*\]|.", rng.choice(samples), re.DOTALL)
        words = [place for place, piece in enumerate(pieces) if piece.strip()]
        pieces[rng.choice(words)] = rng.choice([*junk, rng.choice(pieces)])
        try:
            model = agent("".join(pieces)).model
        except BadInput as error:
            assert re.search(r"a\.yaml:\d+: ", str(error))
        else:
            assert all(np.allclose(variable.table.p.sum(axis=1), 1) for variable in model.nodes)
