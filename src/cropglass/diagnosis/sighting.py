"""Runs the dense pass on photos, and hands over what it saw of each as small arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from cropglass.diagnosis.detector import Detections
from cropglass.diagnosis.glocal import Glocal
from cropglass.diagnosis.photo import flaw, light_and_focus, square
from cropglass.images import Picture
from cropglass.runtime import Forward


@dataclass(frozen=True)
class Sighting:
    """One photo's candidate regions, before any is chosen."""

    boxes: np.ndarray  # [R, 4]
    leafness: np.ndarray  # [R], 0 to 1
    logits: np.ndarray  # [R, classes]
    novelty: np.ndarray  # [R]
    scene_novelty: float
    lesions: np.ndarray  # [S, S], logits
    colours: np.ndarray  # uint8 [3, S, S]
    flaw: str | None


def sight(
    model: Glocal, forward: Forward, pictures: Sequence[Picture], device: torch.device
) -> tuple[list[Sighting], Detections]:
    squares = torch.stack([square(picture, model.architecture.input_size).to(device) for picture in pictures])
    found = Detections(*forward(squares))
    columns = (
        found.boxes.clamp(0, 1),
        found.leafness.sigmoid(),
        found.labels,
        model.region_novelty(found.appearance),
        model.scene_novelty(found.scene),
        found.lesions,
        F.interpolate(squares, found.lesions.shape[-1], mode="nearest-exact"),
        light_and_focus(squares),
    )
    rows = zip(pictures, *(column.cpu().numpy() for column in columns), strict=True)
    sightings = [
        Sighting(
            boxes,
            leafness,
            logits,
            novelty,
            float(scene),
            lesions,
            colours,
            flaw(p.width, p.height, *quality),
        )
        for p, boxes, leafness, logits, novelty, scene, lesions, colours, quality in rows
    ]
    return sightings, found
