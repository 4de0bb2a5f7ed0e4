"""Real NATS servers with JetStream, on free loopback ports."""

import os
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.broker import free_port, listening, wait_until
from tests.needs import ROOT, program


class Nats:
    """One server with `settings`, or three with the deployed ones. Their streams survive `stop` and `start`."""

    def __init__(self, folder, servers=1, settings=""):
        self.folder = Path(folder)
        self.ports = [free_port() for _ in range(servers)]
        user = "agentd:p1@" if servers > 1 else ""
        self.url = ",".join(f"nats://{user}127.0.0.1:{port}" for port in self.ports)
        self.processes = {}
        self._routes = [free_port() for _ in range(servers)]
        self._monitors = [free_port() for _ in range(servers)]
        self._settings = settings

    def __enter__(self):
        for server in range(len(self.ports)):
            self.start(server)
        return self

    def __exit__(self, *error):
        for server in self.processes:
            self.kill(server)

    def start(self, server=0):
        port = self.ports[server]
        settings = self.folder / f"nats-{port}.conf"
        settings.write_text(self._configuration(server))
        command = [program("nats-server"), "-c", settings]
        routes = {f"NATS_ROUTE_{node}": f"nats://route:p1@127.0.0.1:{each}" for node, each in enumerate(self._routes)}
        environment = {**os.environ, "NATS_NAME": f"nats-{server}", "NATS_PASSWORD": "p1", **routes}
        log = self.folder / f"nats-{port}.log"
        with log.open("ab") as output:
            process = self.processes[server] = subprocess.Popen(command, stderr=output, env=environment)
        wait_until(lambda: process.poll() is not None or listening(port), "nats-server")
        assert process.poll() is None, log.read_text()

    def stop(self, server=0):
        self.processes[server].terminate()
        self.processes[server].wait()

    def kill(self, server=0):
        self.processes[server].kill()
        self.processes[server].wait()

    def is_healthy(self, server):
        """As Kubernetes asks it of one of three, before it lets another go."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://127.0.0.1:{self._monitors[server]}/healthz"):
            return True
        return False

    def _configuration(self, server):
        port = self.ports[server]
        store = f'"{self.folder}/nats-{port}"'
        if len(self.ports) == 1:
            return f"listen: 127.0.0.1:{port}\njetstream {{store_dir: {store}}}\n{self._settings}"
        text = (ROOT / "deploy" / "cluster" / "nats.conf").read_text().replace("/data", store)
        for deployed, own in ((4222, port), (6222, self._routes[server]), (8222, self._monitors[server])):
            text = text.replace(f"0.0.0.0:{deployed}", f"127.0.0.1:{own}")
        return text
