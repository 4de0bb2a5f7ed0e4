import asyncio
from contextlib import suppress

import pytest

from agentd.agentfile.cluster import Cluster
from agentd.errors import Failure
from agentd.service.cluster import jetstream
from tests.broker import PATIENCE, free_port
from tests.jetstream import Nats
from tests.service.test_secure_brokers import keys  # noqa: F401
from tests.service.test_tasks import stubborn


async def test_a_password_with_any_characters_goes_over_verified_tls(tmp_path, keys, caplog):  # noqa: F811
    tls = f'tls {{cert_file: "{keys}/broker.crt", key_file: "{keys}/broker.key"}}'
    with Nats(tmp_path, settings=f'{tls}\nauthorization {{user: agentd, password: "p@ss/w,rd"}}') as server:

        async def visit(password, **settings):
            url = f"tls://agentd:{password}@127.0.0.1:{server.ports[0]},tls://127.0.0.1:{free_port()}"  # one is down
            async with jetstream.connect(Cluster(url=url, **settings), "test") as engine:
                return await engine.has_bucket("none")

        assert await visit("p%40ss%2Fw%2Crd", ca_file=keys / "ca.crt") is False
        with pytest.raises(Failure, match="Authorization") as refusal:
            await visit("mistyped", ca_file=keys / "ca.crt")
        assert "mistyped" not in str(refusal.value)
        with pytest.raises(Failure, match="certificate"):
            await visit("p%40ss%2Fw%2Crd")
    assert "eof_received" not in caplog.text


async def test_connecting_is_given_up_even_if_the_client_swallows_the_cancellation(monkeypatch):
    ended = []
    monkeypatch.setattr(jetstream, "TIMEOUT", 0.01)
    monkeypatch.setattr(jetstream.nats.NATS, "connect", lambda *_, **__: stubborn(ended))
    with pytest.raises(Failure, match="cannot connect"):
        async with jetstream.connect(Cluster(url="nats://127.0.0.1:1"), "test"):
            pass
    assert ended


@pytest.mark.parametrize("event", ["election", "lost server"])
async def test_a_request_that_nothing_will_answer_is_given_up(nats, monkeypatch, event):
    monkeypatch.setattr(jetstream, "TIMEOUT", 3600)
    async with jetstream.connect(Cluster(url=nats.url), "test") as engine:
        silent = await engine._client.subscribe(engine._name("log"))  # as a leader that has died
        appending = asyncio.create_task(engine.append("log", b""))
        await silent.next_msg(PATIENCE)
        if event == "election":
            await engine._client.publish(f"$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.{engine._name('log')}")
        else:
            nats.kill()
        with pytest.raises(jetstream.Unavailable):
            await asyncio.wait_for(appending, PATIENCE)


async def test_nodes_that_restart_keep_what_a_trim_has_left(tmp_path):
    async def append(numbers):
        for number in numbers:
            with suppress(jetstream.Conflict):  # with an attempt that only seemed to time out
                await engine.patiently(lambda number=number: engine.append("log", bytes([number]), number))

    async def read_back():
        if (span := await engine.span("log")) != range(3, 9):  # a new leader may be catching up
            raise jetstream.Unavailable(f"the stream holds {span}")
        return await engine.read("log", span)

    with Nats(tmp_path, 3) as nodes:
        async with jetstream.connect(Cluster(url=nodes.url), "test", PATIENCE) as engine:
            await engine.make_stream("log")
            await append(range(5))
            await engine.patiently(lambda: engine.trim("log", 3))
            await append(range(5, 8))  # so that every node's log shows the trim to be committed
            for step in (nodes.kill, nodes.start):
                for node in range(3):
                    step(node)
            assert await engine.patiently(read_back) == [bytes([number]) for number in range(2, 8)]
