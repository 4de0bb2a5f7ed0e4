"""Reading model files, beside pyAgrum, and how the time grows with the size of the file."""

import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyagrum

from agentd.formats.files import read_model, write_model
from agentd.model.model import Model
from agentd.model.parameters import Parameters
from agentd.model.table import Table
from agentd.model.variable import Variable
from benchmarks.console import parser_of, print_head
from benchmarks.networks import bif_path

NETWORKS = ("asia", "alarm", "hepar2", "andes", "pigs", "pathfinder", "munin", "barley", "diabetes")
QUICK = ("asia", "alarm", "hepar2", "pigs")
EXTENSIONS = ("bif", "bifxml", "xdsl", "net")


def seconds(read, path, budget):
    """The least processor time of as many runs as fit the budget, and at least two."""
    times = []
    while len(times) < 2 or sum(times) < budget:
        start = time.process_time()
        read(str(path))
        times.append(time.process_time() - start)
    return min(times)


def saved(model, path):
    write_model(model, Parameters.prior(model), path)
    return path


def speed(folder, quick):
    """Both read the files that pyAgrum writes."""
    print_head("network", *(f"{extension}: ms, × pyAgrum's speed" for extension in EXTENSIONS))
    ratios = {extension: [] for extension in EXTENSIONS}
    for name in QUICK if quick else NETWORKS:
        network = pyagrum.loadBN(str(saved(read_model(bif_path(name)), folder / "source.bif")))
        cells = []
        for extension in EXTENSIONS:
            path = folder / f"{name}.{extension}"
            pyagrum.saveBN(network, str(path))
            ours, theirs = (seconds(read, path, 0.05 if quick else 0.5) for read in (read_model, pyagrum.loadBN))
            ratios[extension].append(theirs / ours)
            cells.append(f"{ours * 1000:.3g}, {theirs / ours:.2f}×")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"| geometric mean | {' | '.join(f'{geometric_mean(each):.2f}×' for each in ratios.values())} |")


def growth(folder, quick):
    print_head("variables in a chain", *(f"{extension}: µs a variable" for extension in EXTENSIONS))
    rng = np.random.default_rng(0)
    for count in (300, 3000) if quick else (300, 3000, 30_000):
        nodes = [Variable("v0", ("a", "b", "c"), Table.default((), 3))]
        for number in range(1, count):
            nodes.append(
                Variable(f"v{number}", nodes[0].states, Table.of(rng.dirichlet([1] * 3, 3)), (nodes[-1].name,))
            )
        times = [seconds(read_model, saved(Model(nodes), folder / f"chain.{each}"), 0.1) for each in EXTENSIONS]
        print(f"| {count:,} | {' | '.join(f'{each / count * 1e6:.0f}' for each in times)} |", flush=True)


def main():
    parts = {"speed": speed, "growth": growth}
    options = parser_of(__doc__, parts).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.part or parts:
            parts[name](Path(folder), options.quick)


if __name__ == "__main__":
    main()
