"""Pass what one counter has learnt on to another, as points or as maps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from cropglass.counting.counter import Counter
from cropglass.counting.design import Design
from cropglass.counting.evaluation import count_sample
from cropglass.counting.training.examples import Example
from cropglass.counting.training.patches import PatchSampler, shares_of
from cropglass.counting.training.targets import Targets
from cropglass.labels import Sample

_TEACHER_SHARE = 0.5
_LABELLED_SHARE = 3 / 8
"""Of the crops, at the least, however much more imagery a teacher has marked."""
_UNSEEN_ONE_IN = 5
_POOL = 64
"""Batches that are shuffled together."""


def label_with(teacher: Counter, samples: Iterable[Sample]) -> list[Sample]:
    """Add each plant that the teacher finds and no label marks. A sample may start with no label at all."""
    labelled = []
    for sample in samples:
        result, radius, _ = count_sample(teacher, sample)
        found = np.array(result.peaks).reshape(-1, 3)[:, :2]
        if sample.centres:
            found = found[KDTree(sample.centres).query(found)[0] > radius]
        labelled.append(replace(sample, points=(*sample.points, *map(tuple, found.tolist()))))
    return labelled


def join_taught(
    labelled: Sequence[Example], taught: Sequence[Example]
) -> tuple[list[Example], list[Example]]:
    """Give all that a student learns from, and the part of a teacher's images that it is to be matched on."""
    unseen = list(taught[1::_UNSEEN_ONE_IN])
    seen = [example for example in taught if example not in unseen]
    share = float(shares_of([*labelled, *seen])[: len(labelled)].sum())
    weight = max(1.0, _LABELLED_SHARE * (1 - share) / ((1 - _LABELLED_SHARE) * share)) if share else 1.0
    return [*(replace(example, weight=weight) for example in labelled), *seen], unseen


class Crops(Protocol):
    """Whatever gives a training step its images and targets."""

    def draw(self, batch: int) -> tuple[Tensor, Targets]: ...


class Rehearsal:
    """Draws one crop of new labels a batch, and others on which a counter repeats what it knew.

    Its labels would move it: a short run on small batches undoes a long one. The teacher, its earlier self,
    sees each batch in another view, so on average the targets are those of all eight.
    """

    def __init__(self, teacher: nn.Module, known: PatchSampler, new: PatchSampler, design: Design) -> None:
        self._teacher, self._known, self._new, self._peak = teacher.eval(), known, new, design.kernel_peak

    @torch.no_grad()
    def draw(self, batch: int) -> tuple[Tensor, Targets]:
        (old, _), (new, labelled) = self._known.draw(batch - 1), self._new.draw(1)
        flips, transposed = [axis for axis in (-1, -2) if torch.rand(()) < 0.5], torch.rand(()) < 0.5
        view = (old.mT if transposed else old).flip(flips)
        taught = self._teacher(view.contiguous(memory_format=torch.channels_last))
        maps = [one.flip(flips) for one in (taught.density * self._peak, taught.centres.sigmoid())]
        pairs = zip([one.mT if transposed else one for one in maps], labelled, strict=True)
        return torch.cat([old, new]), Targets(*map(torch.cat, pairs))


class Tutor:
    """Draws crops whose targets are partly a teacher's maps, which lack the unsteadiness of a click.

    Cutting and teaching a crop cost more than a small network's step, so each serves in four views.
    """

    def __init__(self, teacher: nn.Module, crops: PatchSampler, design: Design) -> None:
        self._teacher, self._crops, self._peak = teacher.eval(), crops, design.kernel_peak
        self._waiting: list[list[Tensor]] = []

    def draw(self, batch: int) -> tuple[Tensor, Targets]:
        if not self._waiting:
            pool = [
                torch.cat(kind) for kind in zip(*(self._taught(batch) for _ in range(_POOL)), strict=True)
            ]
            turned = [maps.mT for maps in pool]
            for view, mirrored in (pool, []), (turned, [-1, -2]), (pool, [-1]), (turned, [-2]):
                for rows in torch.randperm(_POOL * batch).split(batch):
                    self._waiting.append([maps[rows].flip(mirrored) for maps in view])
        images, density, centres = self._waiting.pop()
        return images.contiguous(memory_format=torch.channels_last), Targets(density, centres)

    @torch.no_grad()
    def _taught(self, batch: int) -> tuple[Tensor, Tensor, Tensor]:
        images, labelled = self._crops.draw(batch)
        taught = self._teacher(images)
        density = labelled.density.lerp(taught.density * self._peak, _TEACHER_SHARE)
        return images, density, labelled.centres.lerp(taught.centres.sigmoid(), _TEACHER_SHARE)
