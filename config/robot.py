"""A robot for crossing.yaml: it comes to one kerb, answers the agent's requests, and crosses while it may.

python config/robot.py [--hurry]
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
import uuid
from datetime import datetime
from urllib.parse import urlsplit

import paho.mqtt.client as paho

NAME = "r1"
BROKER = urlsplit(os.environ.get("AGENTD_MQTT__URL", "mqtt://localhost:1883"))
DECISION = f"agentd/crossing/decision/{NAME}/kerb"
SENSORS = {"sound": lambda: "quiet", "sight": lambda: "clear"}  # put the real ones here
TICK = 0.05  # seconds between motor commands
CROSSING = 1.5  # seconds of driving


def cross(client, inbox, hurry):
    kerb, numbers = uuid.uuid4().hex, itertools.count()

    def report(**values):
        message = {"values": values, "id": f"{kerb}-{next(numbers)}"}
        client.publish(f"agentd/crossing/observe/{NAME}", json.dumps(message))

    report(hurry=hurry, sound=None, sight=None)  # what it heard and saw at the last kerb no longer holds
    reported, allowed_until, driven, driving = time.monotonic(), 0.0, 0.0, False
    while driven < CROSSING:
        while not inbox.empty():
            topic, document = inbox.get()
            if topic != DECISION:
                print("asked for", document["variable"])
                report(**{document["variable"]: SENSORS[document["variable"]]()})
            elif (document["last_id"] or "").startswith(kerb):  # others are about another street
                until = datetime.fromisoformat(document["valid_until"]).timestamp()
                allowed_until = until if document["action"] == "cross" else 0.0
        if time.monotonic() > reported + 1:  # only a message lets the agent ask again, or go on after a restart
            report(hurry=hurry)
            reported = time.monotonic()
        if driving != (time.time() < allowed_until):
            driving = not driving
            print("driving" if driving else "stopped")
        time.sleep(TICK)
        driven += TICK * driving
    report(hurry="away")  # or `cross` would still be the committed action at the next kerb
    print("across")


def main():
    inbox, subscribed = queue.SimpleQueue(), threading.Event()
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)  # a clean session: nothing old is delivered
    client.on_connect = lambda *_: client.subscribe([(DECISION, 1), (f"robot/{NAME}/+", 1)])
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _, __, message: inbox.put((message.topic, json.loads(message.payload)))
    client.connect(BROKER.hostname, BROKER.port or 1883)
    client.loop_start()
    subscribed.wait()  # a request is not retained, so one that came sooner would be lost
    cross(client, inbox, "yes" if "--hurry" in sys.argv else "no")
    client.disconnect()
    client.loop_stop()


if __name__ == "__main__":
    main()
