"""A real mosquitto on a free loopback port, a client that records what it hears, and the real daemon."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import namedtuple
from contextlib import ExitStack
from pathlib import Path

import msgpack
import paho.mqtt.client as paho
import pytest

from tests.needs import program
from tests.ports import free_port

PATIENCE = 600  # seconds; a first run compiles kernels, which takes minutes on a busy machine


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetch(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=PATIENCE) as response:
        return response.read()


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


class Mosquitto:
    """`settings` are further lines of configuration. Sessions and retained messages survive `stop` and `start`."""

    def __init__(self, folder, settings="allow_anonymous true\nmax_queued_messages 0"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = Path(folder) / f"mosquitto-{self.port}"
        self.folder.mkdir()
        self.configuration = self.folder / "mosquitto.conf"
        self.configuration.write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen([program("mosquitto"), "-c", self.configuration], stderr=output)
        wait_until(lambda: self.process.poll() is not None or listening(self.port), "mosquitto")
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()


class Heard(namedtuple("Heard", "topic payload retained qos")):
    @property
    def document(self):
        """The payload as JSON, msgpack or text; None where it is empty."""
        if self.payload[:1] >= b"\x80":
            return msgpack.unpackb(self.payload)
        return json.loads(self.payload) if self.payload[:1] == b"{" else self.payload.decode() or None


class Client:
    """Hears `filters`, also after a reconnect. `prepare` may set up the paho client: a password, TLS."""

    def __init__(self, port, filters=("#",), prepare=lambda client: None):
        self.heard = []
        self._next = {}
        subscribed = threading.Event()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.paho.on_connect = lambda *_: self.paho.subscribe([(name, 1) for name in filters or ["nothing"]])
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.on_message = lambda _, __, m: self.heard.append(Heard(m.topic, m.payload, m.retain, m.qos))
        self.paho.reconnect_delay_set(0.05, 0.2)
        prepare(self.paho)
        self.paho.connect("127.0.0.1", port)
        self.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.paho.loop_start()
        assert subscribed.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.paho.disconnect()
        self.paho.loop_stop()

    def publish(self, topic, payload, qos=1, retain=False):
        """Returns when the broker has it. What is neither text nor bytes goes as JSON."""
        payload = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        self.paho.publish(topic, payload, qos, retain).wait_for_publish(PATIENCE)

    def on(self, topic_filter):
        """All that was heard on these topics."""
        return [heard for heard in self.heard if paho.topic_matches_sub(topic_filter, heard.topic)]

    def expect(self, topic_filter, where=lambda document: True, timeout=PATIENCE):
        """The next document on these topics that satisfies `where`, after the one that this last returned for them."""

        def found():
            for position in range(self._next.get(topic_filter, 0), len(self.heard)):
                heard = self.heard[position]
                self._next[topic_filter] = position + 1
                if paho.topic_matches_sub(topic_filter, heard.topic) and where(heard.document):
                    return heard
            return None

        return wait_until(found, f"a message on {topic_filter}", timeout).document


class Daemon:
    """`agentd run` in a process of its own. `settings` override keys of the agent file: `MQTT__SESSION="clean"`."""

    def __init__(self, agent, url, folder, **settings):
        self.agent = Path(agent)
        self.http = f"127.0.0.1:{free_port()}"
        self._log = Path(folder) / f"daemon-{self.http.rpartition(':')[2]}.log"
        settings = {"MQTT__URL": url, "HTTP__LISTEN": self.http, **settings}
        self.environ = {**os.environ, **{f"AGENTD_{key}": str(value) for key, value in settings.items()}}

    def __enter__(self):
        self.launch()
        return self

    def __exit__(self, *error):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def launch(self, **options):
        with self._log.open("ab") as output:
            command = [sys.executable, "-m", "agentd", "run", self.agent]
            self.process = subprocess.Popen(command, env=self.environ, stdout=output, stderr=output, **options)

    def start(self):
        self.launch()
        self.wait_ready()

    def wait_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, "the daemon")
        assert self.process.poll() is None, self.log

    def wait_log(self, text, times=1):
        wait_until(lambda: self.log.count(text) >= times or self.process.poll() is not None, f"{text!r} in the log")
        assert self.log.count(text) >= times, self.log

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def get(self, path):
        """The status and the text; status 0 if nothing listens."""
        try:
            return 200, fetch(f"http://{self.http}{path}").decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, start):
        """The sum of the series whose lines start so."""
        return sum(float(line.split()[-1]) for line in self.get("/metrics")[1].splitlines() if line.startswith(start))


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def client(mosquitto):
    """Hears every topic."""
    with Client(mosquitto.port) as listener:
        yield listener
    print(*listener.heard[-30:], sep="\n")  # shown when a test fails


@pytest.fixture
def daemon(mosquitto, tmp_path):
    """`daemon(agent file or its text, **settings)` starts `agentd run` on `mosquitto`, and waits until it is ready."""
    started = []
    with ExitStack() as stack:

        def start(agent, ready=True, url=mosquitto.url, **settings):
            if isinstance(agent, str):
                (tmp_path / "agent.yaml").write_text(agent)
                agent = tmp_path / "agent.yaml"
            started.append(stack.enter_context(Daemon(agent, url, tmp_path, **settings)))
            if ready:
                started[-1].wait_ready()
            return started[-1]

        yield start
    for running in started:
        print(running.log)
        assert "Traceback" not in running.log
