"""A load generator light enough to share two cores with the server, or to fill a GPU from three."""

import asyncio
import itertools
import multiprocessing
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
import uvloop

from benchmarks.workload import Call

KEY = "benchmark-key-for-a-loopback-server"

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_LONGEST_REPLY_SECONDS = 120


@dataclass(frozen=True)
class Traffic:
    """What the clients saw, once the server was in its stride."""

    per_second: float
    """Images."""
    seconds: list[float]
    """Of each request."""
    generator_busy: float
    """The busiest generator process's share of one core."""

    def ms(self, percentile: float) -> float:
        return 1000 * float(np.percentile(self.seconds, percentile))


def drive(
    url: str, calls: Sequence[Call], *, clients: int, seconds: float, processes: int = 1, pause: float = 0
) -> Traffic:
    """Have each client send the calls in turn, waiting for each reply. A wrong reply stops the run."""
    arguments = url, calls, clients // processes, seconds, pause
    if processes == 1:
        return _drive(*arguments)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context) as pool, context.Manager() as manager:
        start = manager.Barrier(processes)
        futures = [pool.submit(_drive, *arguments, start.wait) for _ in range(processes)]
        shares = [future.result() for future in futures]
    return Traffic(
        sum(share.per_second for share in shares),
        [value for share in shares for value in share.seconds],
        max(share.generator_busy for share in shares),
    )


def _drive(
    url: str,
    calls: Sequence[Call],
    clients: int,
    seconds: float,
    pause: float,
    wait: Callable[[], object] = tuple,
) -> Traffic:
    address = urlsplit(url)
    messages = [
        f"POST {call.path} HTTP/1.1\r\nhost: {address.netloc}\r\nauthorization: Bearer {KEY}\r\n"
        f"content-type: {call.content_type}\r\ncontent-length: {len(call.body)}\r\n\r\n".encode()
        + call.body
        for call in calls
    ]
    turns = itertools.cycle(zip(calls, messages, strict=True))
    timings: list[tuple[float, float, int]] = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=1 << 22)
        while (sent := time.perf_counter()) < end:
            call, message = next(turns)
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            reply = await reader.readexactly(int(length[1]) if length else 0)
            timings.append((sent, time.perf_counter(), call.images))
            if not (head.startswith(b"HTTP/1.1 200") and call.is_answered_by(reply)):
                raise RuntimeError(f"A wrong reply to {call.path}: {head[:12]!r} {reply[:300]!r}")
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    async def run() -> None:
        async with asyncio.timeout(seconds + _LONGEST_REPLY_SECONDS):
            await asyncio.gather(*(client() for _ in range(clients)))

    wait()
    used, start = time.process_time(), time.perf_counter() + seconds / 5
    end = start + seconds
    uvloop.run(run())
    busy = (time.process_time() - used) / (1.2 * seconds)
    # A request that straddles the window's edge counts for the share of its time that lies inside.
    sent, answered, images = np.array(timings).T
    inside = (np.minimum(answered, end) - np.maximum(sent, start)).clip(0) / (answered - sent)
    return Traffic(float(inside @ images) / seconds, (answered - sent)[answered > start].tolist(), busy)
