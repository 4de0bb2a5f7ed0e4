import pytest

from agentd.agentfile.cluster import Cluster
from agentd.service.cluster import jetstream
from tests.broker import PATIENCE
from tests.jetstream import Nats


@pytest.fixture
def nats(tmp_path):
    with Nats(tmp_path) as server:
        yield server


@pytest.fixture
async def engine(nats, monkeypatch):
    """No request times out, unless a test makes it."""
    monkeypatch.setattr(jetstream, "TIMEOUT", PATIENCE)
    async with jetstream.connect(Cluster(url=nats.url, lease="1s", partitions=2), "test") as connected:
        yield connected
