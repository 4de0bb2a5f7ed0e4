import pytest

import agentd
from agentd.errors import BadInput
from tests.needs import public_data

NET = """net { }
continuous node heat { }
continuous node load { }
node worn { states = ("no" "yes"); }
potential (worn) { data = ( 0.75 0.25 ); }
potential (load) { data = normal ( 1e1, 4 ); }
potential (heat | load worn) { data = ( normal ( -2 + 3 * load, 1 )  % no
                                        normal ( 5.5 - load, 2 ) ); }
"""


def test_continuous_nodes_are_read_and_exported_to_an_agent_file(cli, tmp_path):
    (path := tmp_path / "pump.net").write_text(NET)
    cli("export", path, tmp_path / "pump.yaml", "--strength", "fixed")
    for network in (agentd.load(path, strength=float("inf")), agentd.load(tmp_path / "pump.yaml")):
        beliefs = [network.ask("heat", {"worn": state}) for state in ("no", "yes")]
        assert [(each.mean, each.variance) for each in beliefs] == [pytest.approx((28, 37)), pytest.approx((-4.5, 6))]
    (tmp_path / "agent.yaml").write_text("network: pump.net")
    with pytest.raises(BadInput, match="export"):
        agentd.load(tmp_path / "agent.yaml")


def test_experience_is_what_a_normal_is_worth(tmp_path):
    (path := tmp_path / "pump.net").write_text(NET.replace("1e1, 4 );", "1e1, 4 ); experience = (-1);"))
    assert agentd.load(path, strength=5).ask("load").variance == pytest.approx(4)


def test_a_file_that_hugin_wrote():
    network = agentd.load(public_data("formats/net/amidst_Example.net"), strength=float("inf"))
    belief = network.ask("E", {"A": "State 1"})
    assert (belief.mean, belief.variance) == pytest.approx((2.5 + 4.2 * 3, 1.4 + 4.2**2 * 0.75))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3 * load", "3 * worn", "no sum over its continuous parents"),
        ("1e1, 4", "1e1, 0", "variances above 0"),
        ("normal ( 1e1", "gamma ( 1e1", "terms like normal"),
        ("normal ( 5.5 - load, 2 )", "", "has 1 normals; it needs 2"),
        ("potential (worn)", "potential (worn | load)", "cannot be a parent"),
        ("potential (load)", "potential (load | heat)", "cycle"),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, old, new, cause):
    (path := tmp_path / "pump.net").write_text(NET.replace(old, new))
    with pytest.raises(BadInput, match=rf"pump.net:\d+: .*{cause}"):
        agentd.load(path)
