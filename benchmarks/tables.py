"""`agentd learn` and `agentd replay` beside River's naive Bayes, as whole commands; and the cost of decoding."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

import agentd
from agentd.agentfile.reader import read_agent
from agentd.ingest.decoder import Decoder
from benchmarks.console import parser_of, print_head
from benchmarks.tables_peer import EDGES, SENSORS

KINDS = {"independent cases": ["--time", "none"], "a row each step": []}


def write_agent(folder):
    variables = {"fault": {"states": ["no", "yes"]}} | {name: {"parents": ["fault"], "bins": EDGES} for name in SENSORS}
    inputs = {"s0": {"topic": "plain/{entity}"}} | {
        name: {"topic": "json/{entity}", "value": name} for name in SENSORS[1:]
    }
    agent = {"state": "state.db", "timezone": "UTC", "variables": variables, "inputs": inputs, "beliefs": ["fault"]}
    (folder / "agent.yaml").write_text(json.dumps(agent))
    return folder / "agent.yaml"


def write_table(path, rows):
    """A row a minute: eight noisy sensors, and the fault behind them."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 100_000):
            fault = random.random(100_000) < 0.3
            minutes = (np.arange(start, start + 100_000) + 18_000_000) * 60_000
            columns = {name: random.normal(0.8 * fault - 0.4) for name in SENSORS}
            frame = pl.DataFrame(
                {"time": minutes.astype("datetime64[ms]"), **columns, "fault": np.where(fault, "yes", "no")}
            )
            frame.write_csv(file, include_header=not start, float_precision=3, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


def run(*arguments):
    """Seconds from start to exit, peak MB, and the output. A small go-between keeps our own memory out of the peak."""
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", between, sys.executable, "-m", *map(str, arguments)]
    output, _, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.rstrip().rpartition(b"\n")
    return time.perf_counter() - start, int(peak) / 1000, output


def ours(work, agent, table, options):
    agent.with_name("state.db").unlink(missing_ok=True)
    seconds, peak, output = run("agentd", work, agent, table, "--json", *options)
    return seconds, peak, json.loads(output)


def speed(agent, rows):
    table = write_table(agent.with_name("table.csv"), rows)
    peer = {work: run("benchmarks.tables_peer", work, table) for work in ("learn", "learn_many", "replay")}
    start = agent.with_name("start.csv")
    with table.open() as lines:
        start.write_text("".join(islice(lines, 101)))
    peer_start = run("benchmarks.tables_peer", "learn", start)[0]
    print_head(f"{rows:,} rows", "agentd, s", "River, s", "speed", "start-up, s", "speed beyond start-up", "peak MB")
    for work in ("learn", "replay"):
        for kind, options in KINDS.items():
            seconds, peak, result = ours(work, agent, table, options)
            assert result["rows"] == rows
            assert work == "learn" or abs(result["scores"]["fault"]["accuracy"] - float(peer[work][2])) < 0.002
            theirs, our_start = peer[work][0], ours(work, agent, start, options)[0]
            print(
                f"| `{work}`, {kind} | {seconds:.2f} | {theirs:.1f} | {theirs / seconds:.1f}× | {our_start:.2f} "
                f"| {(theirs - peer_start) / (seconds - our_start):.1f}× | {peak:.0f} |"
            )
    many = peer["learn_many"][0]
    print(f"\nRiver starts in {peer_start:.2f} s. Its `learn_many`, fed by pandas, takes {many:.1f} s.", flush=True)


def memory(agent, rows):
    print_head("rows", "`learn`: s, peak MB", "`replay`: s, peak MB")
    for count in (rows, 10 * rows):
        table = write_table(agent.with_name("table.csv"), count)
        results = [ours(work, agent, table, []) for work in ("learn", "replay")]
        print(f"| {count:,} | {' | '.join(f'{seconds:.1f}, {peak:.0f}' for seconds, peak, _ in results)} |", flush=True)
    print()


def decoding(agent, rows):
    decoder, readings = Decoder(read_agent(agent)), dict.fromkeys(SENSORS, 0.25)
    kinds = {
        "`observe`, one state": ("agentd/agent/observe", {"values": {"fault": "no"}}),
        "`observe`, a number, a time and an id": (
            "agentd/agent/observe",
            {"values": {"s0": 0.2}, "time": 1.8e9, "id": 1},
        ),
        "`observe`, eight numbers": ("agentd/agent/observe", {"values": readings}),
        "a device's bare number": ("plain", 0.25),
        "a device's JSON for seven inputs": ("json", readings),
    }
    print_head("message", "µs to decode")
    for kind, (prefix, document) in kinds.items():
        messages = [(f"{prefix}/e{number}", json.dumps(document).encode(), False) for number in range(1000)]
        times = []
        for _ in range(rows // 20_000):
            start = time.process_time()
            decoded = decoder.decode(messages, 1.8e9)
            times.append(time.process_time() - start)
            assert len(decoded.origin) == len(messages)
        print(f"| {kind} | {np.median(times) * 1e6 / len(messages):.1f} |")


def main():
    parts = {"speed": speed, "memory": memory, "decoding": decoding}
    arguments = parser_of(__doc__, parts, "a tenth of the rows").parse_args()
    print(f"{os.cpu_count()} cores. Times include starting Python, with kernels already compiled.")
    compileall.compile_dir(agentd.__path__[0], quiet=1)  # as installing does, and has done for River
    with tempfile.TemporaryDirectory() as folder:
        agent = write_agent(Path(folder))
        if arguments.part != ["decoding"]:
            for work in ("learn", "replay"):
                ours(work, agent, write_table(agent.with_name("table.csv"), 1), [])
        for name in arguments.part or parts:
            parts[name](agent, 100_000 if arguments.quick else 1_000_000)


if __name__ == "__main__":
    main()
