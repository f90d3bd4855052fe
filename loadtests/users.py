"""What every simulated user does: post images with the key, and check what comes back.

The key is read from CROPGLASS_API_KEY, and the data sets' folder from CROPGLASS_LOADTEST_DATA.
"""

import os
import random
import time
from pathlib import Path

from locust import FastHttpUser

from benchmarks.workload import DATA, Call, Workload

workload = Workload(Path(os.environ.get("CROPGLASS_LOADTEST_DATA", DATA)))


class AppUser(FastHttpUser):
    """A farm app. It sends its next request as soon as it has an answer, unless it has a `wait_time`."""

    abstract = True
    network_timeout = 150.0
    default_headers = {"Authorization": f"Bearer {os.environ.get('CROPGLASS_API_KEY', '')}"}  # noqa: RUF012
    may_be_refused = False
    """Whether a 429 that says when to retry is a right answer."""

    def send(self, name: str, calls: list[Call]) -> None:
        call = random.choice(calls)
        headers = {"Content-Type": call.content_type}
        with self.client.post(call.path, call.body, headers=headers, name=name, catch_response=True) as reply:
            pause = reply.headers.get("Retry-After") if reply.status_code == 429 else None
            if pause and self.may_be_refused:
                reply.request_meta["name"] = f"{name}, refused"
                reply.success()
            elif reply.status_code == 200 and not call.is_answered_by(bytes(reply.content)):
                reply.failure("The reply is malformed, or differs from the last for the same image.")
        if pause:
            time.sleep(float(pause))
