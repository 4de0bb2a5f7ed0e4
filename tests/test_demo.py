import re
import subprocess
import sys
from itertools import count

from tests.broker import Client, free_port, wait_until


def test_the_pumps_learn_and_are_acted_on(tmp_path):
    def doubt():
        id = next(ids)
        client.publish("agentd/pumps/ask", {"id": id, "targets": ["bearing"]})
        belief = client.expect(f"agentd/pumps/reply/{id}")["beliefs"]["bearing"]
        return belief["variance"]["worn"] / (belief["p"]["worn"] * belief["p"]["sound"])

    shown, ids, port = tmp_path / "shown", count(), free_port()
    command = [sys.executable, "-m", "agentd", "demo", "--port", str(port)]
    with shown.open("w") as output, subprocess.Popen(command, stdout=output) as demo:
        try:
            broker = wait_until(lambda: re.search(r"mqtt://127.0.0.1:(\d+)\n", shown.read_text()), "the broker")
            with Client(int(broker[1]), ["agentd/pumps/reply/+"]) as client:
                first = doubt()
                wait_until(lambda: doubt() < first / 2, "error bars to narrow")
            wait_until(lambda: "act: run" in shown.read_text(), "a verdict")
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert f"Live page: http://127.0.0.1:{port}/" in shown.read_text()


def test_only_the_robot_with_time_listens(cli):
    shown = cli("demo", "crossing", "--seconds", 2.5).stdout
    assert re.search(r"hurrying .* coming 0\.03 .*act: cross", shown)
    assert re.search(r"strolling .* coming 0\.00 .*act: cross", shown)
