"""More users than the queue holds. The surplus must be refused at once, and the rest answered rightly."""

from locust import task

from loadtests.users import AppUser, workload


class Crowd(AppUser):
    may_be_refused = True
    calls = workload.tile_calls()

    @task
    def count(self) -> None:
        self.send("one tile", self.calls)
