import numpy as np
import pytest

import agentd
from agentd.network import editing
from agentd.network.network import Network
from tests.needs import CASES
from tests.oracle import joint, random_model


def marginal(network, names):
    table = joint(network.model, network.parameters)
    return np.einsum(table, range(table.ndim), [network.model.index[name] for name in names])


@pytest.mark.parametrize("seed", range(8))
def test_reversing_and_removing_keep_the_joint(seed):
    network = Network(random_model(np.random.default_rng(seed), 6, zeros=0.2))
    names = list(network.variables)
    for name, variable in network.variables.items():
        rest = [other for other in names if other != name]
        np.testing.assert_allclose(marginal(editing.remove(network, name), rest), marginal(network, rest), atol=1e-12)
        if variable.parents:
            parent = max(variable.parents)  # the last one made, from which no other path can lead
            reversed_ = editing.reverse(network, parent, name)
            assert name in reversed_.variables[parent].parents
            np.testing.assert_allclose(marginal(reversed_, names), marginal(network, names), atol=1e-12)


def test_a_reversed_row_is_as_uncertain_as_the_answer_was():
    network = agentd.load(CASES / "awkward.yaml")
    before, after = (each.ask("leak", {"left": "wet"}) for each in (network, editing.reverse(network, "leak", "left")))
    np.testing.assert_allclose(after.variance, before.variance)


def test_a_reversal_that_would_make_a_cycle_is_refused():
    triangle = editing.remove(agentd.load(CASES / "sprinkler.yaml"), "Cloudy")
    first = next(name for name, variable in triangle.variables.items() if not variable.parents)
    with pytest.raises(agentd.Error, match="cycle"):
        editing.reverse(triangle, first, "WetGrass")


def test_splitting_a_state_and_merging_it_again_changes_nothing():
    network = agentd.load(CASES / "sprinkler.yaml")
    names, others = list(network.variables), ["Cloudy", "Sprinkler", "WetGrass"]
    split = editing.regroup(network, "Rain", {"drizzle": ["yes"], "storm": ["yes"]})
    assert split.variables["Rain"].states == ("no", "drizzle", "storm")
    np.testing.assert_allclose(marginal(split, others), marginal(network, others))
    merged = editing.regroup(split, "Rain", {"yes": ["drizzle", "storm"]})
    np.testing.assert_allclose(marginal(merged, names), marginal(network, names))
    np.testing.assert_allclose(merged.parameters.total, network.parameters.total)


def test_merging_keeps_the_family_of_each_child():
    network = agentd.load(CASES / "awkward.yaml")
    merged = editing.regroup(network, "gear", {"low": ["0", "1"]})
    before = marginal(network, ["gear", "zone", "alarm"])
    np.testing.assert_allclose(marginal(merged, ["gear", "zone", "alarm"]), [before[0], before[1] + before[2]])


def test_new_bins_share_out_the_old_by_width(cli, tmp_path):
    cli("model", "rebin", CASES / "awkward.yaml", "level", "-3", 12, 20, "--out", tmp_path / "new.yaml")
    belief = agentd.load(tmp_path / "new.yaml").ask("level", {"leak": "no"})
    assert belief.states == ("<-3", "-3..12", "12..20", ">=20")
    far = 0.7 * np.exp(-1.3)  # 13 below the lowest edge, beside a bin of 10
    np.testing.assert_allclose(belief.p, [far, 0.7 - far + 0.04, 0.16, 0.1])


def test_an_edit_keeps_what_a_table_without_a_prior_has_learned(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("variables: {a: {states: [x, y]}, b: {states: [x, y]}}\nbeliefs: [a]")
    (tmp_path / "cases.csv").write_text("a,b\n" + "x,y\n" * 8)
    cli("learn", tmp_path / "a.yaml", tmp_path / "cases.csv")
    cli("model", "remove", tmp_path / "a.yaml", "b", "--out", tmp_path / "b.yaml")
    np.testing.assert_allclose(agentd.load(tmp_path / "b.yaml").ask("a").p, [0.9, 0.1])
