"""The drill's Locust file: farm apps that count through the project's own client, with its default retries.

Each request becomes a line of JSON in the file that CROPGLASS_DRILL_RECORD names. The run ends once a file
named `stop` lies beside it: a signal would cut short the requests in flight.
"""

import json
import os
import random
import time
from pathlib import Path

import gevent
from locust import User, constant_throughput, events, task
from locust.env import Environment

from cropglass_client import Client

RECORD = Path(os.environ["CROPGLASS_DRILL_RECORD"])
TILES = sorted(RECORD.with_name("tiles").iterdir())


@events.test_start.add_listener
def quit_when_told(environment: Environment, **_: object) -> None:
    def watch() -> None:
        while not RECORD.with_name("stop").exists():
            time.sleep(0.1)
        environment.runner.quit()

    gevent.spawn(watch)


class FarmApp(User):
    wait_time = constant_throughput(2)

    def on_start(self) -> None:
        self.api = Client(self.host)

    @task
    def count(self) -> None:
        tile = random.choice(TILES)
        line: dict[str, object] = {"tile": tile.name, "sent": time.time()}
        with self.environment.events.request.measure("POST", "count"), RECORD.open("a") as record:
            try:
                result = self.api.count(tile, model="drill", density=False)
                line |= {"count": result.count, "version": result.version, "answered": time.time()}
            except BaseException as error:
                line["error"] = repr(error)
                raise
            finally:
                record.write(json.dumps(line) + "\n")
