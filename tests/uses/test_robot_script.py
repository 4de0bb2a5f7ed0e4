"""config/robot.py, on a street as wide as the test needs. The agent's side is in tests/decision/test_robot.py."""

import math
import threading
from importlib.util import module_from_spec, spec_from_file_location

from tests.broker import PATIENCE, wait_until
from tests.needs import ROOT
from tests.service.agents import SLOW_CROSSING


def test_it_stops_when_the_daemon_dies_and_goes_on_when_it_is_back(daemon, client, mosquitto, monkeypatch):
    running = daemon(ROOT / "config" / "crossing.yaml", **SLOW_CROSSING)
    monkeypatch.setenv("AGENTD_MQTT__URL", mosquitto.url)
    robot, said = module_from_spec(spec_from_file_location("robot", ROOT / "config" / "robot.py")), []
    robot.__spec__.loader.exec_module(robot)
    robot.CROSSING, robot.print = math.inf, lambda *words: said.append(" ".join(words))
    thread = threading.Thread(target=robot.main)
    thread.start()
    try:
        wait_until(lambda: len(said) >= 2)
        assert said[:2] == ["asked for sound", "driving"]
        running.kill()
        wait_until(lambda: said[-1] == "stopped")
        running.start()
        wait_until(lambda: said[-1] == "driving")
    finally:
        robot.CROSSING = 0
        thread.join(PATIENCE)
    assert said[-1] == "across"
    client.expect("agentd/crossing/observe/r1", lambda message: message["values"] == {"hurry": "away"})
    assert not client.on("agentd/crossing/rejected")
