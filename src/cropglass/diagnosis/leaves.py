"""Chooses one box for each leaf from the candidates, and scores its labels."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, logit, softmax
from torchvision.ops import nms

from cropglass.diagnosis.boxes import pairwise_iou
from cropglass.diagnosis.config import Calibration
from cropglass.diagnosis.sighting import Sighting

_SAME_LEAF = 0.5
_VOTING = 0.6
_LEAST_CROP_SHARE = 0.3


@dataclass(frozen=True)
class Leaves:
    """A photo's leaves, best first."""

    candidates: np.ndarray  # [N]: their places in the sighting
    boxes: np.ndarray  # [N, 4]
    chances: np.ndarray  # [N, classes]: of each label, given that the box is a leaf
    scores: np.ndarray  # [N, classes]: that the box is a leaf with that label


def choose_leaves(sighting: Sighting, calibration: Calibration, allowed: np.ndarray | None = None) -> Leaves:
    """`allowed` [classes] marks the labels of the crop that the caller named."""
    chances = softmax(sighting.logits / calibration.temperature, axis=1)
    if allowed is not None:
        # Naming the crop settles doubt between crops, but must not make a sure tomato of a maize leaf.
        chances = chances * allowed / np.maximum(chances @ allowed, _LEAST_CROP_SHARE)[:, None]
    raw = sighting.leafness[:, None] * chances
    candidates = torch.from_numpy(sighting.boxes)
    kept = nms(candidates, torch.from_numpy(raw.max(1)).float(), _SAME_LEAF).numpy()
    # Close duplicates vote on the box (Gidaris and Komodakis 2015), which steadies it.
    votes = (pairwise_iou(candidates[kept], candidates).numpy() > _VOTING) * sighting.leafness**2
    votes[np.arange(len(kept)), kept] += 1e-9
    boxes = votes @ sighting.boxes / votes.sum(1, keepdims=True)
    return Leaves(
        kept, boxes, chances[kept], expit(calibration.slope * logit(raw[kept]) + calibration.intercept)
    )
