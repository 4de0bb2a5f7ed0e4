"""What watching costs.

`throughput` feeds `agentd run` through mosquitto, by turns unwatched and with five pages and a scrape every second.
The pages make the requests that a browser does, but draw nothing: browsers would compete for the cores.
`scale` times a scrape and the page's requests among 100,000 entities.
"""

import asyncio
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from statistics import median

import aiohttp

from benchmarks.console import parser_of, print_head
from benchmarks.daemon_load import DEPLOYED_BROKER, Workload, driving
from tests.broker import Daemon, Mosquitto

PAGES = 5
DECISION = """decisions:
  care: {{given: [{0}], utility: {{wait: {{{1}: -10, "*": 0}}, treat: {{"*": -1}}}}, probes: {{{2}: {{cost: 5}}}}}}
"""


@asynccontextmanager
async def filled(workload, entities, more=""):
    """A driver and a web client, for a daemon whose entities all have their readings."""
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, DEPLOYED_BROKER) as broker:
        agent = workload.agent(folder)
        agent.write_text(agent.read_text() + more)
        with Daemon(agent, broker.url, folder) as daemon:
            daemon.wait_ready()
            async with driving(broker, "e0") as driver, aiohttp.ClientSession(f"http://{daemon.http}") as web:
                await driver.rate(workload.first_messages(entities))
                await get(web, "/api/entity", name="e0")  # loads kernels
                yield driver, web


async def get(web, path, **query):
    async with web.get(path, params=query, raise_for_status=True) as response:
        body = await response.read()
    assert not body.startswith(b'{"error"'), body
    return body


async def poll(web, served, path, **query):
    """As a page does: on the first full second after each answer."""
    while True:
        await get(web, path, update=1, **query)
        served[path] += 1
        await asyncio.sleep(1 - time.time() % 1)


async def scrape(web, served):
    while True:
        await asyncio.gather(get(web, "/metrics"), asyncio.sleep(1))
        served["/metrics"] += 1


@asynccontextmanager
async def watching(web, served):
    async with asyncio.TaskGroup() as group:
        watchers = [scrape(web, served), *(poll(web, served, "/api/overview") for _ in range(PAGES))]
        watchers += [poll(web, served, "/api/entity", name=f"e{page}") for page in range(PAGES)]
        tasks = list(map(group.create_task, watchers))
        yield
        for task in tasks:
            task.cancel()


async def throughput(workload, quick):
    entities, (rounds, count) = 5000, (3, 30_000) if quick else (7, 100_000)
    alone, watched, served = [], [], Counter()
    async with filled(workload, entities) as (driver, web):
        for turn in range(rounds):
            alone.append(await driver.rate(workload.messages(count, entities, 1, 2 * turn + 1)))
            messages = workload.messages(count, entities, 1, 2 * turn + 2)
            async with watching(web, served):
                watched.append(await driver.rate(messages))
    seconds = sum(count / rate for rate in watched)
    falls = sorted(1 - after / before for before, after in zip(alone, watched, strict=True))
    print_head("messages a second", "watched", "fall: median (range)", "a page is updated every")
    print(
        f"| {median(alone):,.0f} | {median(watched):,.0f} | {median(falls):.1%} ({falls[0]:.1%} to {falls[-1]:.1%}) "
        f"| {seconds * PAGES / served['/api/entity']:.1f} s |"
    )


async def scale(workload, quick):
    entities, target = 20_000 if quick else 100_000, workload.model.variables[workload.targets[0]]
    decision = DECISION.format(target.name, target.states[0], "LVEDVOLUME")
    requests = {
        "scrape": ("/metrics", {}),
        "list of entities": ("/api/overview", {}),
        "search": ("/api/overview", {"search": "E123"}),
        "one entity": ("/api/entity", {"name": "e7"}),
        "what if": ("/api/entity", {"name": "e7", "given": '{"HR": "LOW"}'}),
    }
    print_head(f"request, at {entities:,} entities", "median, ms", "slowest", "kB")
    async with filled(workload, entities, decision) as (_, web):
        for name, (path, query) in requests.items():
            delays = []
            for _ in range(15):
                await asyncio.sleep(0.15)
                start = time.perf_counter()
                body = await get(web, path, **query)
                delays.append(1000 * (time.perf_counter() - start))
            print(f"| {name} | {median(delays):.0f} | {max(delays):.0f} | {len(body) / 1000:,.0f} |", flush=True)


def main():
    parts = {"throughput": throughput, "scale": scale}
    arguments = parser_of(__doc__, parts).parse_args()
    for name in arguments.part or parts:
        asyncio.run(parts[name](Workload(), arguments.quick))


if __name__ == "__main__":
    main()
