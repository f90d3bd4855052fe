"""A load generator light enough to share two cores with the server that it loads."""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

KEY = "benchmark-key"


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    seconds: float


class Caller:
    """Posts over kept-alive connections, and opens another whenever all are in use."""

    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self, path: str, body: bytes, headers: Mapping[str, object] | None = None) -> Answer:
        start = time.perf_counter()
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        reader, writer = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection(self._address.hostname, self._address.port)
        )
        fields = {"host": "localhost", "authorization": f"Bearer {KEY}", "content-length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**fields, **(headers or {})}.items())
        writer.write(f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        status, *rest = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
        replied = dict(line.split(": ", 1) for line in rest)
        content = await reader.readexactly(int(replied["content-length"]))
        self._idle.append((reader, writer))
        return Answer(int(status.split()[1]), replied, content, time.perf_counter() - start)


async def closed_loop(call: Callable[[], Awaitable[Answer]], clients: int, seconds: float) -> list[Answer]:
    """Each client sends its next request when it has its last one's answer."""
    end, answers = time.monotonic() + seconds, []

    async def client() -> None:
        while time.monotonic() < end:
            answers.append((await call())._replace(body=b""))

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


async def open_loop(call: Callable[[], Awaitable[None]], rate: float, seconds: float) -> None:
    """Requests arrive on schedule, however slow the answers are."""
    start = time.monotonic()
    async with asyncio.TaskGroup() as calls:
        for sent in count():
            if sent / rate >= seconds:
                break
            await asyncio.sleep(start + sent / rate - time.monotonic())
            calls.create_task(call())


def form(images: list[bytes]) -> tuple[bytes, dict[str, str]]:
    """A multipart body, and its header."""
    boundary = b"7d1f0c52a9e84b36b0c4e5d8f1a26c93"
    head = b'--%b\r\ncontent-disposition: form-data; name="files"; filename="image"\r\n\r\n' % boundary
    body = b"".join(head + image + b"\r\n" for image in images) + b"--%b--\r\n" % boundary
    return body, {"content-type": f"multipart/form-data; boundary={boundary.decode()}"}


def encoded(image: Image.Image, kind: str = "JPEG") -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=90)
    return file.getvalue()


def milliseconds(answers: list[Answer], percentile: float) -> float:
    return round(
        1000 * float(np.percentile([answer.seconds for answer in answers] or [np.nan], percentile)), 2
    )
