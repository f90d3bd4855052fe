"""Draw each scenario's throughput and latency over time, from Locust's history files."""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def plot(histories: dict[str, Path], path: Path) -> None:
    figure = Figure(figsize=(3.2 * len(histories), 5.5), layout="constrained")
    columns = figure.subplots(2, len(histories), sharex="col", squeeze=False).T
    for (name, history), (rates, delays) in zip(histories.items(), columns, strict=True):
        with history.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["50%"] not in ("N/A", "0")]
        for request in dict.fromkeys(row["Name"] for row in rows if row["Name"] != "Aggregated"):
            own = [row for row in rows if row["Name"] == request]
            seconds, total, median, tail = (
                np.array([float(row[column]) for row in own])
                for column in ("Timestamp", "Total Request Count", "50%", "95%")
            )
            seconds -= float(rows[0]["Timestamp"])
            # Locust's own rate lags by ten seconds.
            (line,) = rates.plot(seconds[1:], np.diff(total) / np.diff(seconds).clip(1), label=request)
            delays.plot(seconds, median, color=line.get_color())
            delays.plot(seconds, tail, color=line.get_color(), linestyle="dotted")
        rates.set(title=name, ylim=(0, None))
        rates.legend(fontsize="small")
        delays.set(xlabel="seconds", ylim=(0, None))
    columns[0][0].set_ylabel("requests a second")
    columns[0][1].set_ylabel("ms: p50, and p95 dotted")
    figure.savefig(path, dpi=100)
