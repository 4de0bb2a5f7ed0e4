"""Types the manual's commands as a reader would, against a real broker.

`agentd` runs in this process, but for `agentd run`. The ports that the manual names become free ones, and its waits
are cut short.
"""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from itertools import takewhile

from typer.testing import CliRunner

from agentd.cli.main import app
from tests.broker import PATIENCE, Client, Daemon, Mosquitto, free_port, listening, wait_until
from tests.needs import program

NOT_RUN = {
    r"make |pip install ": "CI starts with them",
    r"docker ": "needs an engine; tests/service/test_deploy.py checks the files",
    r"(python3 -m venv|useradd|install|systemctl|sudo) ": "changes the machine; test_deploy.py checks the unit",
}
MQTT, NATS = "1883", "4222"


class Terminal(ExitStack):
    """For one page. On leaving, it stops what it started."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self._folder, self._monkeypatch = folder, monkeypatch
        self._ports = defaultdict(free_port)
        self._daemons, self._subscribers = [], []

    def type(self, line):
        """What the command prints; None if it is not run, or goes on in the background."""
        if not line.partition("#")[0].strip() or any(re.match(pattern, line) for pattern in NOT_RUN):
            return None
        line = re.sub(r"--seconds \d+", "--seconds 2" if "--mqtt" in line else "--seconds 0.5", line)
        line = re.sub(r"(?:localhost|127\.0\.0\.1):(\d+)", lambda found: f"127.0.0.1:{self._port(found[1])}", line)
        words = shlex.split(line, comments=True)
        if words[0] == "export":
            return self._monkeypatch.setenv(*words[1].split("=", 1))
        settings = dict(word.split("=", 1) for word in takewhile(lambda word: re.match(r"\w+=", word), words))
        background = words[-1] == "&"
        with self._monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(name, value)
            return self._run(words[len(settings) : len(words) - background], background)

    def finish(self):
        """Every subscriber has heard something, and no daemon has found fault with a message."""
        for subscriber in self._subscribers:
            assert subscriber.stdout.readline(), subscriber.args
        for daemon in self._daemons:
            daemon.stop()
            assert "rejected" not in daemon.log and "Traceback" not in daemon.log, daemon.log

    def _run(self, words, background):
        match words:
            case ["agentd", "run", agent]:
                return self._serve(agent, background)
            case ["agentd", *arguments]:
                return self._agentd(arguments)
            case ["python", "-m", module, *_] if module.startswith("benchmarks."):
                assert find_spec(module)  # it takes minutes, and a quiet machine
                return None
            case ["python", *arguments]:
                return self._program([sys.executable, *arguments])
            case ["mosquitto_pub" | "mosquitto_sub" as name, *arguments]:
                self._need_a_daemon()
                command = [program(name), "-h", "127.0.0.1", "-p", str(self._broker.port), *arguments]
                return self._subscribe(command) if background else self._program(command)
            case ["nats-server", *arguments]:
                port = self._port(NATS)
                self._start([program("nats-server"), *arguments, "-p", str(port), "-sd", self._folder])
                wait_until(lambda: listening(port), "NATS")
                return None
        raise AssertionError(f"{words[0]} is neither run nor excused in {__name__}")

    def _agentd(self, arguments):
        if "--publish" in arguments:
            self._need_a_daemon()
        if "--mqtt" in arguments:
            self._publish("zigbee2mqtt/study", {"occupancy": True}, retain=True)
        # A command is never left to find the machine's own broker.
        connects = {"--publish", "--mqtt", "watch"} & set(arguments)
        url = self._broker.url if connects else f"mqtt://127.0.0.1:{self._ports['closed']}"
        result = CliRunner().invoke(app, arguments, env={"AGENTD_MQTT__URL": url}, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def _program(self, command):
        environ = os.environ | {"AGENTD_MQTT__URL": self._broker.url}
        return subprocess.run(
            command, env=environ, stdout=subprocess.PIPE, text=True, timeout=PATIENCE, check=True
        ).stdout

    def _start(self, command):
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.callback(process.terminate)
        return process

    def _subscribe(self, command):
        log = self._broker.folder / "log"
        before = log.read_text().count("Sending SUBACK")
        self._subscribers.append(self._start(command))
        wait_until(lambda: log.read_text().count("Sending SUBACK") > before, "the subscription")

    def _serve(self, agent, background):
        daemon = self.enter_context(Daemon(agent, self._broker.url, self._folder))
        daemon.wait_ready()
        if background:
            self._daemons.append(daemon)
        else:
            daemon.stop()

    def _need_a_daemon(self):
        """A page that starts none speaks of the README's office, and of a room in it."""
        if not self._daemons:
            self._serve("office.yaml", background=True)
            self._publish("agentd/office/observe/room1", {"values": {"motion": "on"}})

    def _publish(self, topic, document, retain=False):
        with Client(self._broker.port, ()) as device:
            device.publish(topic, document, retain=retain)

    def _port(self, named):
        return self._broker.port if named == MQTT else self._ports[named]

    @cached_property
    def _broker(self):
        return self.enter_context(Mosquitto(self._folder, "allow_anonymous true\nlog_type debug"))
