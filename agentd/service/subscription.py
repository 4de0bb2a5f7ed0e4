"""What the daemon asks the broker for: which topics, and how many of their messages at a time."""

import asyncio

from agentd.agentfile.spec import Spec
from agentd.ingest.decoder import Decoder
from agentd.ingest.topics import overlap, subscriptions
from agentd.service.discovery import BIRTH_TOPIC
from agentd.service.marker import Marker
from agentd.service.mqtt import Connection
from agentd.service.outbox import Outbox
from agentd.service.topics import Topics

WINDOW = 4096  # messages; with 1,000 the commits are so many that each message costs a fifth more


def own_topics(spec: Spec) -> set[str]:
    """Those whose messages are for the daemon, and not for its agent."""
    topics = Topics(spec.name)
    return {topics.ask, topics.sync, *([BIRTH_TOPIC] if spec.home_assistant else [])}


def filters_of(spec: Spec) -> list[str]:
    return subscriptions([*Decoder(spec).filters, *sorted(own_topics(spec))])


def window_of(spec: Spec) -> int:
    """The `window` to connect with. All its messages may come again, so their ids must be among those remembered.

    To a client of MQTT 5, mosquitto sends a message once for each filter that matches. So where filters overlap, the
    daemon asks for no window, and speaks 3.1.1.
    """
    return 0 if overlap(filters_of(spec)) else min(WINDOW, spec.limits.ids)


class Subscription:
    """For one connection. It asks in a task, since the broker's answer may be behind more messages than are read."""

    def __init__(self, connection: Connection, outbox: Outbox, marker: Marker) -> None:
        self._connection, self._outbox, self._marker = connection, outbox, marker
        self._filters: list[str] = []
        self._asking: asyncio.Task[None] | None = None

    def follow(self, spec: Spec) -> None:
        if (filters := filters_of(spec)) != self._filters:
            self._filters = filters
            self.stop()
            self._asking = asyncio.create_task(self._ask(filters, Topics(spec.name).sync))

    def granted(self) -> bool:
        """Raises if the broker refused."""
        return bool(self._asking and self._asking.done() and self._asking.result() is None)

    def stop(self) -> None:
        if self._asking and not self._asking.cancel() and not self._asking.cancelled():
            self._asking.exception()

    async def _ask(self, filters: list[str], sync: str) -> None:
        """A persistent session keeps the filters of an earlier agent file until it is told to drop them.

        Both requests go out together, since a message that matches an old filter and a new one comes twice.
        """
        stale = [name for name in self._outbox.recall("filters") if name not in filters]
        self._outbox.note("filters", filters + stale)
        await asyncio.gather(
            self._marker.subscribe(self._connection, filters, sync), self._connection.unsubscribe(stale)
        )
        self._outbox.note("filters", filters)
        self._connection.activity.set()
