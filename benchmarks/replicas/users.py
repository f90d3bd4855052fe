"""The drill's Locust file: farm apps that count through the project's own client, with its default retries.

Each request becomes a line of JSON in the file that CROPGLASS_DRILL_RECORD names.
"""

import json
import os
import random
import time
from pathlib import Path

from locust import User, constant_throughput, task

from cropglass_client import Client

RECORD = Path(os.environ["CROPGLASS_DRILL_RECORD"])
TILES = sorted(RECORD.with_name("tiles").iterdir())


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
            except Exception as error:
                line["error"] = str(error)
                raise
            finally:
                record.write(json.dumps(line) + "\n")
