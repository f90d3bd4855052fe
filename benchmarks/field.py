"""Count a simulated field of 1.6 million plants with the real command: python -m benchmarks.field

Each time is of a whole `cropglass count` process, from its start until every file is written.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import psutil
import shapely
import typer

from cropglass.field.simulator import PLANTS_PER_HA, SimulatedField
from cropglass_client.field_schemas import FieldResult

WORK = Path(tempfile.gettempdir(), "cropglass-field-benchmark")
KINDS = {"failed bed": "low_density", "wedge": "low_density", "blur": "image_quality"}


def drawn(plants: int, work: Path) -> Path:
    """The folder of a field of that size, which is drawn once."""
    folder = work / str(plants)
    if not folder.exists():
        draft = work / f"drawing-{os.getpid()}"
        command = [sys.executable, "-m", "cropglass", "simulate", str(draft), "--plants", str(plants)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with suppress(OSError):  # Another run drew it meanwhile.
            draft.rename(folder)
    return folder


def start(folder: Path, device: str) -> subprocess.Popen[bytes]:
    """Start counting a drawn field into its `out` folder."""
    command = [sys.executable, "-m", "cropglass", "count", str(folder / "simulated-field.tif"), "--json"]
    command += ["--model", "pineapple-sim", "--blocks", str(folder / "simulated-blocks.geojson")]
    command += ["--out", str(folder / "out"), "--expected-per-ha", str(PLANTS_PER_HA), "--device", device]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def peak_memory(process: psutil.Process) -> int:
    """The most that a process and its children held together, sampled until it ends."""
    peak = 0
    while process.is_running():
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
        time.sleep(0.2)
    return peak


def timed(folder: Path, device: str, *, afresh: bool = True) -> tuple[FieldResult, dict[str, float]]:
    """The result, with the time and the memory that it took. Empty margins are not counted as pixels."""
    if afresh:
        shutil.rmtree(folder / "out", ignore_errors=True)
    began = time.perf_counter()
    process = start(folder, device)
    with ThreadPoolExecutor(1) as watcher:
        memory = watcher.submit(peak_memory, psutil.Process(process.pid))
        assert process.stdout
        answer = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"The count failed: {answer.decode()}")
    result = FieldResult.model_validate_json(answer)
    megapixels = result.imaged_ha * 1e4 / (result.gsd_cm / 100) ** 2 / 1e6
    return result, {
        "megapixels": round(megapixels, 1),
        "seconds": round(seconds, 2),
        "megapixels_per_second": round(megapixels / seconds, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_gb": round(max(usage.ru_maxrss * 1024, memory.result()) / 1e9, 2),
    }


def scored(result: FieldResult, folder: Path, field: SimulatedField) -> dict[str, Any]:
    """The count and the alerts against the truth."""
    features = json.loads((folder / "out" / "alerts.geojson").read_text())["features"]
    alerts = [(feature["properties"], shapely.geometry.shape(feature["geometry"])) for feature in features]
    faults, counts = field.faults, field.counts
    covered = {
        name: sum((fault & shape).area for alert, shape in alerts if alert["kind"] == KINDS[name])
        / fault.area
        for name, fault in faults.items()
    }
    blocks = [(block, counts[block.name]) for block in result.blocks]
    return {
        "true_count": len(field.points),
        "count": result.count,
        "error_percent": round(100 * (result.count / len(field.points) - 1), 3),
        "located": result.located,
        "worst_block_error_percent": round(
            max(100 * abs((row.count or 0) / true - 1) for row, true in blocks), 3
        ),
        "blocks": len(blocks),
        "blocks_inside_their_interval": sum(
            row.interval[0] <= true <= row.interval[1] for row, true in blocks if row.interval
        ),
        "share_of_each_fault_alerted": {name: round(share, 2) for name, share in covered.items()},
        "alerts": len(alerts),
        "false_alerts": sum(not any(shape.intersects(list(faults.values()))) for _, shape in alerts),
    }


def resumed(folder: Path, device: str, whole: FieldResult) -> dict[str, Any]:
    """Kill a count once it has stored about half of its windows, and run it again."""
    shutil.rmtree(folder / "out")
    process = start(folder, device)
    half = whole.width * whole.height / 1152**2 / 2
    while (
        len(stored := list((folder / "out").glob(".*/pieces-*/[0-9]*.npz"))) < half and process.poll() is None
    ):
        time.sleep(0.02)
    process.kill()
    process.communicate()
    left = [path.name for path in (folder / "out").glob("[!.]*")]
    result, _ = timed(folder, device, afresh=False)
    return {
        "killed_after_windows": len(stored),
        "files_left_by_the_kill": left,
        "same_result": result == whole,
    }


def main(
    plants: int = 1_600_000,
    device: str = "auto",
    work: Annotated[Path, typer.Option(help="Keeps the drawn fields between runs.")] = WORK,
    tenth: Annotated[
        bool, typer.Option(help="Also time a field a tenth the size, and kill and resume it.")
    ] = True,
) -> None:
    """Print the accuracy, the alerts, the time, the memory and the scaling as JSON."""
    large, small = drawn(plants, work), drawn(max(plants // 10, 5000), work)
    timed(drawn(30_000, work), device)  # The first run on a machine also prepares and caches the model.
    figures: dict[str, Any] = {}
    if tenth:
        result, figures["tenth"] = timed(small, device)
        figures["resume"] = resumed(small, device, result)
    result, figures["field"] = timed(large, device)
    if tenth:
        figures["ten_times_the_pixels_take"] = round(
            10 * figures["tenth"]["megapixels_per_second"] / figures["field"]["megapixels_per_second"], 2
        )
    figures["accuracy"] = scored(result, large, SimulatedField(plants))
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    typer.run(main)
