import pytest

from tests.manual.props import OFFICE


def test_the_office_publishes_what_the_readme_says(daemon, client):
    daemon(OFFICE)
    client.publish("zigbee2mqtt/study/pir", {"occupancy": True})
    belief = client.expect("agentd/office/belief/study")
    assert belief["beliefs"]["occupied"]["p"]["yes"] == pytest.approx(0.7 / 0.72)
    assert client.expect("agentd/office/decision/study/heating")["action"] == "heat"
