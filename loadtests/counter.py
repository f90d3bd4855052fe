"""Counting: locust -f loadtests/counter.py --host URL [SingleTiles | TileBatches]"""

from locust import task

from loadtests.users import AppUser, workload


class SingleTiles(AppUser):
    calls = workload.tile_calls()

    @task
    def count(self) -> None:
        self.send("one tile", self.calls)


class TileBatches(AppUser):
    calls = workload.tile_calls(per_request=16)

    @task
    def count(self) -> None:
        self.send("16 tiles", self.calls)
