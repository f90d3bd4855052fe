import asyncio
import inspect

import pytest

from cropglass_client import AsyncClient, Client


class Awaited:
    """An AsyncClient behind plain calls, so that each test covers both clients."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        method = getattr(self.client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *args, **options: self.runner.run(method(*args, **options))


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes a client of each kind in turn."""
    made = []
    with asyncio.Runner() as runner:

        def make(*args, **options):
            sync = request.param == "sync"
            made.append(Client(*args, **options) if sync else Awaited(AsyncClient(*args, **options), runner))
            return made[-1]

        yield make
        for client in made:
            client.close()
