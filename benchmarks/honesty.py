"""Whether the error bars are true: on simulations with a known truth, and on real streams, through the real core."""

import sys

import numpy as np

from benchmarks import honesty_simulated as simulated
from benchmarks import honesty_streams as streams
from benchmarks import temporal
from benchmarks.console import parser_of, print_head, print_row

SIMULATED = (
    simulated.beliefs,
    simulated.runs,
    simulated.gaps,
    simulated.rare,
    simulated.biased,
    simulated.mistakes,
    simulated.repeats,
    simulated.drift,
)
REAL = streams.halves, streams.occupancy
PARTS = {part.__name__: part for part in (*SIMULATED, *REAL)}


def rows(names, quick, seed):
    for name in names:
        if name == "temporal":
            yield from temporal.rows(quick, temporal.PARTS)
        elif PARTS[name] in REAL and not streams.STREAMS.is_dir():
            print(f"{name}: left out, since {streams.STREAMS} is not there; set PUBLIC_DATA", file=sys.stderr)
        else:
            yield from PARTS[name](np.random.default_rng(seed), 40 if quick else 200)


def main():
    names = [*PARTS, "temporal"]
    parser = parser_of(__doc__, names, "fewer trials, so that a share is good to about 0.05")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_head("case", "must show", "measured", "")
    missed = 0
    for *cells, passed in rows(options.part or names, options.quick, options.seed):
        print_row(*cells, "pass" if passed else "MISS")
        missed += not passed
    sys.exit(f"{missed} missed" if missed else 0)


if __name__ == "__main__":
    main()
