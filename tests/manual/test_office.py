import json

import pytest

from tests.manual.pages import examples
from tests.manual.props import OFFICE
from tests.needs import ROOT


def test_the_office_publishes_the_documents_that_the_manual_shows(daemon, client):
    daemon(OFFICE)
    client.publish("zigbee2mqtt/study/pir", {"occupancy": True})
    belief = client.expect("agentd/office/belief/study")
    assert belief["beliefs"]["occupied"]["p"]["yes"] == pytest.approx(0.7 / 0.72)
    decision = client.expect("agentd/office/decision/study/heating")
    assert decision["action"] == "heat"
    shown = [json.loads(each.text).keys() for each in examples(ROOT / "docs" / "mqtt.md") if each.language == "json"]
    assert belief.keys() in shown and decision.keys() in shown
