"""The only code that differs between the two clients: how to send, wait and do several things at once.

Both channels have `async` methods, but the blocking one never suspends, so `finish` can run any coroutine
built on it without an event loop. httpx and asyncio are imported on first use, to keep the import quick.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeVar

from cropglass_client.errors import ConnectionFailed, InvalidInput, TimedOut

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Worker = Callable[[], Coroutine[Any, Any, None]]


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a `BlockingChannel`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("A blocking call tried to suspend.")


class BlockingChannel:
    """Waits in the calling thread, and uses threads for concurrency."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        import httpx

        with _translated(options["base_url"]):
            self.http = httpx.Client(**options)

    async def send(self, method: str, path: str, sink: IO[bytes] | None, **request: Any) -> httpx.Response:
        """Make one request. A successful body goes to `sink` if there is one."""
        with _translated(self.http.base_url), self.http.stream(method, path, **request) as response:
            if sink is not None and response.is_success:
                sink.writelines(response.iter_bytes())
            else:
                response.read()
            return response

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def together(self, workers: Sequence[Worker]) -> None:
        """Run the workers at once, and raise the first failure without waiting for the rest."""
        from concurrent.futures import ThreadPoolExecutor, as_completed

        pool = ThreadPoolExecutor(len(workers), "cropglass-client")
        try:
            for future in as_completed([pool.submit(finish, worker()) for worker in workers]):
                future.result()
        finally:
            pool.shutdown(wait=False)

    async def close(self) -> None:
        self.http.close()


class AsyncChannel:
    """The same on asyncio's event loop."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        import httpx

        with _translated(options["base_url"]):
            self.http = httpx.AsyncClient(**options)

    async def send(self, method: str, path: str, sink: IO[bytes] | None, **request: Any) -> httpx.Response:
        with _translated(self.http.base_url):
            async with self.http.stream(method, path, **request) as response:
                if sink is not None and response.is_success:
                    async for chunk in response.aiter_bytes():
                        sink.write(chunk)
                else:
                    await response.aread()
                return response

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        import asyncio

        return await asyncio.to_thread(work)

    async def together(self, workers: Sequence[Worker]) -> None:
        import asyncio

        tasks = [asyncio.create_task(worker()) for worker in workers]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def close(self) -> None:
        await self.http.aclose()


Channel = BlockingChannel | AsyncChannel


@contextmanager
def _translated(url: httpx.URL | str) -> Iterator[None]:
    import httpx

    try:
        yield
    except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        remedy = "Give one like http://127.0.0.1:8080."
        raise InvalidInput("The server's address is not an HTTP URL.", remedy) from error
    except httpx.RequestError as error:
        host = httpx.URL(url).netloc.decode()  # Without any password that the URL holds.
        if isinstance(error, httpx.ReadTimeout):
            raise TimedOut(f"{host} did not answer in time.", "Raise `timeout`, or try later.") from error
        detail = f"No reply from {host}: {str(error).rstrip('.') or type(error).__name__}."
        raise ConnectionFailed(detail, "Check the address, and that the server is running.") from error
