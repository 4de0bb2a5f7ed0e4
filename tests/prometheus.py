"""A real Prometheus on a free loopback port."""

import json
import subprocess
import urllib.parse
from contextlib import contextmanager

from tests.broker import fetch, free_port, wait_until
from tests.needs import program


@contextmanager
def prometheus(folder, configuration):
    """Yields a function from a PromQL query to its series. Paths in the configuration are relative to `folder`."""
    address, log = f"127.0.0.1:{free_port()}", folder / "prometheus.log"
    (folder / "prometheus.yml").write_text(configuration)

    def query(text):
        return json.loads(fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"))["data"]["result"]

    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (
        log.open("w") as file,
        subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, stderr=file) as server,
    ):
        try:
            wait_until(lambda: "ready to receive" in log.read_text() or server.poll() is not None, "Prometheus")
            assert server.poll() is None, log.read_text()
            yield query
        finally:
            server.terminate()
