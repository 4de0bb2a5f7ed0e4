"""`init` and `learn` see the first half of a stream; agentd and River then predict and learn the second, row by row."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from river import datasets, linear_model, naive_bayes, preprocessing, tree

from benchmarks.console import print_head
from tests.needs import PUBLIC_DATA

FAILURE_KINDS = ("TWF", "HDF", "PWF", "OSF", "RNF")


class Stream(NamedTuple):
    files: tuple[str, ...]  # in order of time
    target: str
    not_features: tuple[str, ...] = ()  # times and ids: River is spared them, and `init` must find them
    ignored: tuple[str, ...] = ()  # withheld from both sides
    separator: str = ","


ROOMS = tuple(f"occupancy/{name}.txt" for name in ("datatest", "datatraining", "datatest2"))
VALVE = tuple(f"skab/valve1/{number}.csv" for number in range(6))
STREAMS = {
    "occupancy": Stream(ROOMS, "Occupancy", ("date",)),
    "occupancy, datatraining alone": Stream(ROOMS[1:2], "Occupancy", ("date",)),
    "occupancy, datatest2 alone": Stream(ROOMS[2:], "Occupancy", ("date",)),
    "wall following": Stream(("wall_following/sensor_readings_24.data",), "OUTPUT"),
    "ai4i2020": Stream(("ai4i2020/ai4i2020.csv",), "Machine_failure", ("UDI", "Product ID")),
    "ai4i2020 without its leaks": Stream(
        ("ai4i2020/ai4i2020.csv",), "Machine_failure", ("UDI", "Product ID"), FAILURE_KINDS
    ),
    "skab valve1": Stream(VALVE, "anomaly", ("datetime",), separator=";"),
}
OTHERS = {
    "Phishing": datasets.Phishing(),
    "Bananas": datasets.Bananas(),
    "ImageSegments": datasets.ImageSegments(),
    "Agrawal": datasets.synth.Agrawal(classification_function=2, perturbation=0.05, seed=0),
    "SEA": datasets.synth.SEA(noise=0.1, seed=0),
    "LED": datasets.synth.LED(noise_percentage=0.1, irrelevant_features=True, seed=0),
    "Hyperplane": datasets.synth.Hyperplane(seed=0),
    "Waveform": datasets.synth.Waveform(seed=1),
}
HEADER = (
    "stream", "agentd", "naive Bayes", "regression", "Hoeffding tree", "below River's best", "form, columns",
    "forgetting; loss with `--no-fading`",
)  # fmt: skip


def halves(stream, folder):
    """Two files with the stream's lines as they are."""
    files = [(PUBLIC_DATA / "streams" / name).read_bytes().splitlines(keepends=True) for name in stream.files]
    lines = [line for file in files for line in file[1:]]
    paths = folder / "first.csv", folder / "second.csv"
    for path, part in zip(paths, (lines[: len(lines) // 2], lines[len(lines) // 2 :]), strict=True):
        path.write_bytes(b"".join([files[0][0], *part]))
    return paths


def river_losses(stream, paths):
    first, second = (pd.read_csv(path, sep=stream.separator) for path in paths)
    table = pd.concat([first, second], ignore_index=True).drop(columns=[*stream.not_features, *stream.ignored])
    labels = table.pop(stream.target)
    binary = labels.nunique() == 2
    labels = (labels == labels.max() if binary else labels).tolist()
    rows = pd.get_dummies(table).astype(float).to_dict("records")
    regression = linear_model.LogisticRegression() if binary else linear_model.SoftmaxRegression()
    learners = {
        "naive Bayes": naive_bayes.GaussianNB(),
        "regression": preprocessing.StandardScaler() | regression,
        "Hoeffding tree": tree.HoeffdingTreeClassifier(),
    }
    return {name: _log_loss(learner, rows, labels, len(first)) for name, learner in learners.items()}


def _log_loss(learner, rows, labels, unscored):
    total = 0.0
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        if at >= unscored:
            total -= math.log(max(learner.predict_proba_one(row).get(label, 0.0), 1e-15))
        learner.learn_one(row, label)
    return total / (len(rows) - unscored)


def agentd_loss(stream, paths, *options):
    with tempfile.TemporaryDirectory() as folder:
        agent, environment = Path(folder) / "agent.yaml", os.environ | {"XDG_STATE_HOME": folder}

        def run(*arguments):
            command = [sys.executable, "-m", "agentd", *map(str, arguments), "--json"]
            return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

        ignored = (f"--ignore={name}" for name in stream.ignored)
        drafted = run("init", paths[0], "--target", stream.target, "--out", agent, *ignored, *options)["document"]
        run("learn", agent, paths[0])
        replayed = run("replay", agent, paths[1])
    assert not replayed["rejected"]
    return replayed["scores"][stream.target]["log_loss"], drafted


def _form(drafted, target):
    """What kind of model it is, and how it forgets."""
    variables = drafted["variables"]
    rule = variables[target].get("logistic", {})
    kind = "logistic" if rule else "Gaussians" if any("gaussian" in each for each in variables.values()) else "tables"
    fading = "drift" if rule.keys() & {"drift", "base_drift"} else drafted.get("learning", {}).get("half_life")
    return f"{kind}, {len(variables) - 1}", fading


def _print_row(name, stream, paths):
    """Tells whether agentd is below River's best."""
    (ours, drafted), theirs = agentd_loss(stream, paths), river_losses(stream, paths).values()
    form, fading = _form(drafted, stream.target)
    steady = f"{fading}; {agentd_loss(stream, paths, '--no-fading')[0]:.4f}" if fading else "none"
    cells = " | ".join(f"{loss:.4f}" for loss in (ours, *theirs))
    print(f"| {name} | {cells} | {'yes' if ours < min(theirs) else 'NO'} | {form} | {steady} |", flush=True)
    return ours < min(theirs)


def report(quick):
    print_head(*HEADER)
    for name, stream in list(STREAMS.items())[3:5] if quick else STREAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            yield "each public stream: below River's best", _print_row(name, stream, halves(stream, Path(folder)))


def report_others(quick):
    """Tables that come with River, and some of its generators."""
    print_head(*HEADER)
    for name, dataset in list(OTHERS.items())[: 1 if quick else None]:
        table = pd.DataFrame([{**row, "label": label} for row, label in dataset.take(6000)])
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder) / "first.csv", Path(folder) / "second.csv"
            table[: len(table) // 2].to_csv(paths[0], index=False)
            table[len(table) // 2 :].to_csv(paths[1], index=False)
            yield "each of River's own tables: below its best", _print_row(name, Stream((), "label"), paths)
