"""SAHI with YOLO11n, the usual way to find small things in a large image."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np

from benchmarks.figures import median_seconds
from cropglass.cores import usable_cores

SIDE = 2048


def is_installed() -> bool:
    return bool(find_spec("sahi") and find_spec("ultralytics"))


def megapixels_per_second(frame: np.ndarray, device: str) -> float:
    """In a process of its own: Ultralytics would hold every later child of this one to a single thread."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return frame[..., 0].size / 1e6 / process.submit(_seconds, frame, device).result()


def _seconds(frame: np.ndarray, device: str) -> float:
    """Random weights find no boxes, so SAHI is spared its merging."""
    import torch

    with tempfile.TemporaryDirectory() as settings:
        # Ultralytics would otherwise send analytics, and install packages.
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=settings)
        from sahi import AutoDetectionModel
        from sahi.predict import get_sliced_prediction
        from ultralytics import YOLO

        model = AutoDetectionModel.from_pretrained("ultralytics", model=YOLO("yolo11n.yaml"), device=device)

        def predict() -> None:
            get_sliced_prediction(frame, model, slice_height=640, slice_width=640, verbose=0)
            torch.set_num_threads(usable_cores())  # Ultralytics keeps a core back, which would flatter us.

        return median_seconds(predict, budget=6)
