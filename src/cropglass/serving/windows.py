"""Send a field job's windows to TorchServe, from the job consumer."""

import time
from contextlib import suppress
from typing import Self

import httpx

from cropglass.errors import CropglassError
from cropglass.serving.rundir import RunDir
from cropglass.serving.settings import ServerSettings
from cropglass.serving.wire import JOB_HEADER, STATUSES_HEADER, Job, Relayed

_PATIENCE_SECONDS = 300


class WindowWorkers:
    """The low-priority pool that only field jobs use. Blocking, and safe to share between threads."""

    def __init__(self, settings: ServerSettings) -> None:
        transport = httpx.HTTPTransport(uds=str(RunDir.of(settings).inference_socket), verify=False)
        self._http = httpx.Client(transport=transport, timeout=_PATIENCE_SECONDS, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def call(self, name: str, version: int, body: bytes) -> bytes:
        """Have `cropglass.field.remote.answer` run on a body, waiting out any restart of the workers."""
        headers = {JOB_HEADER: Job(model=name, version=version).model_dump_json()}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                reply = self._http.post(
                    "http://torchserve/predictions/windows", content=body, headers=headers
                )
                if reply.status_code == 200:
                    return reply.content
                if STATUSES_HEADER in reply.headers and reply.status_code != 503:
                    raise Relayed(reply.content)
            time.sleep(1)
        raise CropglassError(f"No worker answered for {_PATIENCE_SECONDS} s.", "See the server's log.")
