"""Time Cropglass beside its peers, in one run on one machine: python -m benchmarks"""

import platform
import re
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks import features, fidelity, field, service
from benchmarks.figures import Figures, Trial
from benchmarks.peers.networks import peer_trials, time_ceiling
from benchmarks.peers.stock import time_stock
from benchmarks.traffic import KEY
from benchmarks.workload import DATA, Workload
from cropglass.cores import usable_cores
from cropglass.runtime import choose_device
from cropglass_client import Client

ROUNDS = 3


class Part(StrEnum):
    peers = "peers"
    ceiling = "ceiling"
    service = "service"
    mosaic = "mosaic"
    jobs = "jobs"
    features = "features"
    commands = "commands"
    fidelity = "fidelity"


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all.")] = None,
    data: Annotated[Path, typer.Option(help="Holds the maize, trees and plantdoc sets.")] = DATA,
    device: str = "auto",
    seconds: Annotated[float, typer.Option(help="How long each load lasts.")] = 5,
    out: Path = Path("out/bench.json"),
) -> None:
    """Print each figure with its target, and save them all as JSON."""
    chosen, workload, target = set(parts or Part), Workload(data), choose_device(device)
    gpu = target.type == "cuda"
    torch.set_num_threads(usable_cores())
    figures = Figures(out, {"hardware": _hardware(target), "inputs": workload.description})
    if Part.peers in chosen:
        time_stock(figures, workload, gpu=gpu)
    peers = peer_trials(workload, target) if Part.peers in chosen else []
    if chosen - {Part.peers, Part.ceiling, Part.mosaic}:
        _with_server(figures, workload, chosen, peers, target, seconds)
    else:
        figures.add_medians(peers, ROUNDS)
    if Part.ceiling in chosen:
        time_ceiling(figures, workload, target)
    if Part.commands in chosen:
        features.time_imports(figures)
        features.time_blocks(figures, target.type)
        features.time_training(figures, target.type)
    if Part.mosaic in chosen:
        field.measure_mosaic(figures, target.type)
    service.compare_with_peers(figures, gpu=gpu)


def _with_server(
    figures: Figures,
    workload: Workload,
    chosen: set[Part],
    peers: list[Trial],
    device: torch.device,
    seconds: float,
) -> None:
    gpu, tile, start = device.type == "cuda", workload.tiles[0], time.perf_counter()
    with service.keyed_server(device.type) as server, Client(server.url, KEY) as api:
        api.count(tile, workload.counter)
        figures.add(
            "From the start to the first answer", time.perf_counter() - start, "s", most=None if gpu else 30
        )
        loads = (
            service.service_trials(workload, server.url, gpu=gpu, seconds=seconds)
            if Part.service in chosen
            else []
        )
        figures.add_medians([*peers, *loads], ROUNDS)
        service.note_memory(figures, server, "after the loads", most=None if gpu else 4)
        if Part.features in chosen:
            features.time_images(figures, workload, server.url)
        if Part.commands in chosen:
            features.time_commands(figures, workload, server.url, device.type)
        if Part.fidelity in chosen and workload.is_real:
            fidelity.measure_fidelity(figures, workload.data, api, device)
        if Part.jobs in chosen:
            service.time_beside_field_job(figures, workload, server, 2 * seconds)


def _hardware(device: torch.device) -> str:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    cpu = f"{usable_cores()} cores of {processor} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{torch.cuda.get_device_name(device)}, {cpu}" if device.type == "cuda" else cpu


if __name__ == "__main__":
    typer.run(main)
