"""Gaussian variables beside closed forms, and every edit beside the enumerated joint distribution."""

from pathlib import Path

import numpy as np
from scipy import stats

from agentd.agentfile.reader import spec_of
from agentd.network import editing
from agentd.network.network import Network
from benchmarks.console import print_head

TOLERANCE = 1e-8
WORN = {"states": ["no", "yes"], "table": [0.7, 0.3], "strength": "fixed"}


def network_of(variables):
    return Network(spec_of({"variables": variables}, Path("oracle.yaml")).model)


def stated_gaussians(rng):
    """Five numbers, each a child of `worn` and of all before it, are one multivariate normal for each state."""
    names, means, deviations = list("abcde"), rng.normal(size=(2, 5)), rng.uniform(0.5, 2, (2, 5))
    slopes = np.tril(rng.normal(0, 0.5, (2, 5, 5)), -1)
    variables = {"worn": WORN}
    for at, name in enumerate(names):
        rows = np.column_stack([means[:, at], deviations[:, at], slopes[:, at, :at]]).tolist()
        table = dict(zip(WORN["states"], rows, strict=True))
        variables[name] = {"gaussian": True, "parents": ["worn", *names[:at]], "table": table, "strength": "fixed"}
    asked, *read = rng.permutation(5)[: rng.integers(2, 6)]
    numbers, p, moments = rng.normal(size=len(read)), np.array(WORN["table"]), []
    for state in range(2):
        inverse = np.linalg.inv(np.eye(5) - slopes[state])
        mean, covariance = inverse @ means[state], inverse * deviations[state] ** 2 @ inverse.T
        among = covariance[np.ix_(read, read)]
        gain = np.linalg.solve(among, covariance[read, asked])
        p[state] *= stats.multivariate_normal(mean[read], among).pdf(numbers)
        moments.append(
            (mean[asked] + gain @ (numbers - mean[read]), covariance[asked, asked] - gain @ covariance[read, asked])
        )
    p, (mean, variance) = p / p.sum(), np.transpose(moments)
    network, given = network_of(variables), {names[at]: number for at, number in zip(read, numbers, strict=True)}
    belief, ours = network.ask(names[asked], given), network.ask("worn", given).p
    return [*ours, belief.mean, belief.variance], [*p, p @ mean, p @ (variance + mean**2) - (p @ mean) ** 2]


def learned_gaussian(rng):
    """The next number is Student's t about the least-squares line."""
    number = {"gaussian": True}
    network = network_of({"u": number, "v": number, "x": number | {"parents": ["u", "v"]}})
    count, at = rng.integers(10, 60), np.array([1, *rng.normal(size=2)])
    terms = np.column_stack([np.ones(count), rng.normal(size=(count, 2))])
    x = terms @ rng.normal(size=3) + rng.normal(size=count)
    for (_, u, v), value in zip(terms, x, strict=True):
        network.learn({"u": u, "v": v, "x": value})
    line, (squares,), *_ = np.linalg.lstsq(terms, x)
    leverage, belief = at @ np.linalg.solve(terms.T @ terms, at), network.ask("x", {"u": at[1], "v": at[2]})
    return [belief.mean, belief.variance], [at @ line, squares * (1 + leverage) / (count - 5)]


def taught_network(rng):
    """Six variables of three states each, with random arcs, that have learned 40 random cases."""
    names, variables = list("abcdef"), {}
    for at, name in enumerate(names):
        parents = [each for each in names[:at] if each + name in ("bc", "cd") or rng.random() < 0.4]
        variables[name] = {"parents": parents} | ({"bins": [0, 1]} if name == "b" else {"states": list("xyz")})
    network = network_of(variables)
    for states in rng.integers(3, size=(40, 6)):
        network.learn({name: network.variables[name].states[x] for name, x in zip(names, states, strict=True)})
    return network


def joint(network, names):
    """The product of all the tables, summed down to some variables."""
    model = network.model
    tables = ((network.parameters.dense(model, at), [*model.parents[at], at]) for at in range(len(model.nodes)))
    return np.einsum(*(part for table in tables for part in table), [model.index[name] for name in names])


def reversed_arc(rng):
    network = taught_network(rng)
    return joint(editing.reverse(network, "c", "d"), "abcdef"), joint(network, "abcdef")


def removed_variable(rng):
    network = taught_network(rng)
    return joint(editing.remove(network, "c"), "abdef"), joint(network, "abdef")


def split_state(rng):
    network = taught_network(rng)
    edited = editing.regroup(network, "c", {"z1": ["z"], "z2": ["z"]})
    return joint(edited, "cabdef"), (joint(network, "cabdef")[[0, 1, 2, 2]].T * [1, 1, 0.5, 0.5]).T


def merged_states(rng):
    network = taught_network(rng)
    family = ["c", "d", *(parent for parent in network.variables["d"].parents if parent != "c")]
    return joint(editing.regroup(network, "c", {"yz": ["y", "z"]}), family), np.add.reduceat(
        joint(network, family), [0, 1]
    )


def split_bin(rng):
    network = taught_network(rng)
    edited = editing.rebin(network, "b", [0, 0.25, 1])
    return joint(edited, "bacdef"), (joint(network, "bacdef")[[0, 1, 1, 2]].T * [1, 0.25, 0.75, 1]).T


CHECKS = {
    "stated Gaussians | conditioning a mixture of multivariate normals": stated_gaussians,
    "a learned Gaussian | least squares and Student's t": learned_gaussian,
    "reverse an arc | the joint distribution": reversed_arc,
    "remove a variable | that of the others": removed_variable,
    "split a state | the joint, with the state halved": split_state,
    "merge states | that of a child's family": merged_states,
    "split a bin | the joint, shared out by width": split_bin,
}


def agreement(quick):
    print_head("case", "beside", "largest difference")
    for name, check in CHECKS.items():
        pairs = (check(np.random.default_rng(seed)) for seed in range(3 if quick else 20))
        difference = np.max([np.abs(np.subtract(ours, true)).max() for ours, true in pairs])
        print(f"| {name} | {difference:.0e} |", flush=True)
        yield f"Gaussians and edits agree with closed forms and enumeration, to {TOLERANCE:g}", difference < TOLERANCE
