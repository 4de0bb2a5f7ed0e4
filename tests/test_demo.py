import re
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

from tests.broker import Client, free_port, wait_until


@contextmanager
def demo(folder, *arguments):
    """Gives a function that waits until the demo has printed a pattern, and returns the match."""

    def shown(pattern):
        wait_until(lambda: re.search(pattern, output.read_text()) or process.poll() is not None, repr(pattern))
        assert process.poll() is None, output.read_text()
        return re.search(pattern, output.read_text())

    output, command = folder / "shown", [sys.executable, "-m", "agentd", "demo", *arguments]
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield shown
        finally:
            process.terminate()
    assert process.returncode == 0
    assert "Traceback" not in output.read_text()


def test_the_pumps_learn_and_are_acted_on(tmp_path):
    def doubt():
        id = next(ids)
        client.publish("agentd/pumps/ask", {"id": id, "targets": ["bearing"]})
        belief = client.expect(f"agentd/pumps/reply/{id}")["beliefs"]["bearing"]
        return belief["variance"]["worn"] / (belief["p"]["worn"] * belief["p"]["sound"])

    ids, port = count(), free_port()
    with demo(tmp_path, "--port", str(port)) as shown:
        with Client(int(shown(r"mqtt://127.0.0.1:(\d+)\n")[1]), ["agentd/pumps/reply/+"]) as client:
            first = doubt()
            wait_until(lambda: doubt() < first / 2, "error bars to narrow")
        shown("act: run")
        shown(f"Live page: http://127.0.0.1:{port}/")


def test_only_the_robot_with_time_listens(tmp_path):
    with demo(tmp_path, "crossing", "--port", "0") as shown:
        shown(r"hurrying .* coming 0\.03 .*act: cross")
        shown(r"strolling .* coming 0\.00 .*act: cross")


def test_the_demo_ends_by_itself_when_given_seconds(cli):
    assert "Live page: http://127.0.0.1:" in cli("demo", "--seconds", 0.1).stdout
