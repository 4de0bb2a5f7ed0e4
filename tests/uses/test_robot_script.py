"""config/robot.py, in a process of its own. The agent's side is in tests/decision/test_robot.py."""

import subprocess
import sys

from tests.needs import ROOT


def test_it_stops_when_the_daemon_dies_and_goes_on_when_it_is_back(daemon, client):
    running = daemon(ROOT / "config" / "crossing.yaml", DECISIONS__KERB__VALID_FOR="500ms")
    command = [sys.executable, "-u", ROOT / "config" / "robot.py"]
    with subprocess.Popen(command, env=running.environ, stdout=subprocess.PIPE, text=True) as robot:
        try:
            assert [next(robot.stdout), next(robot.stdout)] == ["asked for sound\n", "driving\n"]
            running.kill()
            assert next(robot.stdout) == "stopped\n"
            running.start()
            rest = robot.stdout.read().splitlines()
            assert "driving" in rest and rest[-1] == "across"
        finally:
            robot.kill()
    client.expect("agentd/crossing/observe/r1", lambda message: message["values"] == {"hurry": "away"})
    assert not client.on("agentd/crossing/rejected")
