"""Requests that arrive on schedule, however the server answers. Light enough to share its two cores."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.traffic import KEY
from benchmarks.workload import Call


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    seconds: float


class Caller:
    """Posts over kept-alive connections, and opens another whenever all are in use."""

    def __init__(self, url: str) -> None:
        self._address = urlsplit(url).hostname, urlsplit(url).port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self, call: Call, request_id: str = "") -> Answer:
        start = time.perf_counter()
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(*self._address)
        writer.writelines([_head(call, request_id), call.body])
        status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        body = await reader.readexactly(int(headers["content-length"]))
        self._idle.append((reader, writer))
        return Answer(int(status.split()[1]), headers, body, time.perf_counter() - start)

    async def abandon(self, call: Call, after_bytes: int) -> None:
        """Send so much of a request, and hang up."""
        _, writer = await asyncio.open_connection(*self._address)
        writer.writelines([_head(call, ""), call.body[:after_bytes]])
        writer.close()


async def arrivals(send: Callable[[], Coroutine[None, None, None]], rate: float, seconds: float) -> None:
    """Start `rate` calls a second for so long, and wait for them all."""
    start = time.monotonic()
    async with asyncio.TaskGroup() as calls:
        for sent in range(round(rate * seconds)):
            if (early := start + sent / rate - time.monotonic()) > 0:
                await asyncio.sleep(max(early, 0.01))  # Waking for each request would take the server's CPU.
            calls.create_task(send())


def _head(call: Call, request_id: str) -> bytes:
    return (
        f"POST {call.path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\n"
        f"x-request-id: {request_id}\r\ncontent-type: {call.content_type}\r\n"
        f"content-length: {len(call.body)}\r\n\r\n"
    ).encode()
