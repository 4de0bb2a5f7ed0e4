import numpy as np
import pandas as pd
import pytest

from agentd.errors import BadInput
from agentd.model.table import Table
from agentd.model.variable import NONE, Variable, bin_shares


def variable(*states, **keys):
    return Variable("x", states, Table.default((), len(states)), **keys)


@pytest.mark.parametrize(
    ("states", "value", "state"),
    [
        (("no", "yes"), " ON ", 1),
        (("yes", "no"), 0.0, 1),
        (("2", "0", "1"), "1.0", 2),
        (("a", "A"), "A", 1),
        (("none", "some"), "NONE", 0),
        (("café", "tea"), "cafe\u0301", 0),
        (("a", "b"), "unavailable", NONE),
        (("a", "b"), float("nan"), NONE),
        (("a", "b"), pd.NA, NONE),
    ],
)
def test_values_mean_what_people_mean(states, value, state):
    assert variable(*states).read(value) == state


@pytest.mark.parametrize("value", ["ab", 2, [], {"Ab": -1}, {"Ab": 0}, {"Ab": 10**400}, {"Ab": True}, b"Ab", [None]])
def test_anything_else_is_refused(value):
    with pytest.raises(BadInput):
        variable("Ab", "aB").read(value)


@pytest.mark.filterwarnings("error")
def test_numpy_values_serve_as_python_ones():
    assert variable("a", "b", "c").read(np.array(["a", "c"])).tolist() == [1, 0, 1]
    assert variable("a", "b").read({"b": np.float32(0.5)}).tolist() == [0, 0.5]


def test_an_old_bin_is_shared_by_width_and_thins_out_without_an_end():
    far = np.exp(-0.5)
    np.testing.assert_allclose(bin_shares([0, 10], [-5, 2]), [[far, 1 - far, 0], [0, 0.2, 0.8], [0, 0, 1]])
    np.testing.assert_allclose(bin_shares([0, 10], [0, 15]), [[1, 0, 0], [0, 1, 0], [0, 1 - far, far]])
    np.testing.assert_allclose(bin_shares([0], [-5, 0]), [[0.5, 0.5, 0], [0, 0, 1]])
    assert bin_shares([0, 1], [0, 1, 1e6]).max(axis=0).min() > 0
