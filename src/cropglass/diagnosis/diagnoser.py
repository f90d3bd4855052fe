"""Photos in; boxes with sentences, a caption and a status out."""

from collections.abc import Sequence

import numpy as np
import torch

from cropglass.diagnosis.config import DiagnoserConfig
from cropglass.diagnosis.glocal import Glocal
from cropglass.diagnosis.narration import Narrator
from cropglass.diagnosis.sighting import sight
from cropglass.diagnosis.verdict import Finding, Judge
from cropglass.errors import CropglassError, InvalidInput
from cropglass.images import Picture
from cropglass.runtime import accelerate, eager
from cropglass.store import StoredModel
from cropglass_client.schemas import DiagnoseOptions, Diagnosis, Region

MAX_BATCH = 32


class Diagnoser:
    """A loaded model. With `tuned`, its dense pass is compiled for the device, which takes seconds."""

    def __init__(self, model: StoredModel, device: torch.device, *, tuned: bool = True) -> None:
        self.card, self.device = model.card, device
        if self.card.kind != "diagnoser":
            raise InvalidInput(f"{self.card.name} is a {self.card.kind}.", "Name a diagnoser.")
        config = DiagnoserConfig(**self.card.config)
        self.input_size = config.architecture.input_size
        self.model = Glocal.load(model.weights, config.architecture, len(self.card.conditions)).to(device)
        if tuned:
            example = torch.zeros(1, 3, self.input_size, self.input_size, dtype=torch.uint8)
            key = f"{self.card.name}-{self.card.version}"
            # The transformer's blocks are most of a CPU's time. The heads, which place boxes, stay in floats.
            ranges = {name: value for name, value in self.model.ranges.items() if ".blocks." in name}
            self.forward = accelerate(
                self.model.detector,
                example,
                device,
                cache_key=key,
                max_batch=MAX_BATCH,
                ranges=ranges,
                compiled=False,  # It would take over a minute, and the matrix products gain little.
            )
        else:
            self.forward = eager(self.model.detector, device)
        self._judge = Judge(self.card.conditions, config.calibration)
        self._narrator = Narrator(self.model, tuned=tuned)

    def diagnose(
        self, pictures: Sequence[Picture], options: Sequence[DiagnoseOptions]
    ) -> list[Diagnosis | CropglassError]:
        """One answer for each photo. A bad option fails only its own photo."""
        answers: dict[int, Diagnosis | CropglassError] = {}
        for index, option in enumerate(options):
            try:
                self._judge.labels_of(option.crop)
            except InvalidInput as error:
                answers[index] = error
        if sound := [index for index in range(len(pictures)) if index not in answers]:
            diagnoses = self._diagnose(
                [pictures[index] for index in sound], [options[index] for index in sound]
            )
            answers.update(zip(sound, diagnoses, strict=True))
        return [answers[index] for index in range(len(pictures))]

    @torch.inference_mode()
    def _diagnose(self, pictures: Sequence[Picture], options: Sequence[DiagnoseOptions]) -> list[Diagnosis]:
        sightings, found = sight(self.model, self.forward, pictures, self.device)
        verdicts = [self._judge.judge(*pair) for pair in zip(sightings, options, strict=True)]
        described = iter(self._narrator.describe_regions(verdicts, found))
        captions = self._narrator.describe_scenes(verdicts, found)
        return [
            Diagnosis(
                model=self.card.name,
                version=self.card.version,
                width=picture.width,
                height=picture.height,
                status=verdict.status,
                reason=verdict.reason,
                caption=caption,
                regions=[_region(finding, *next(described), picture) for finding in verdict.findings],
            )
            for picture, verdict, caption in zip(pictures, verdicts, captions, strict=True)
        ]


def _region(finding: Finding, sentence: str, box: list[float], picture: Picture) -> Region:
    size = np.array([picture.width, picture.height] * 2)
    lesions = finding.lesions
    spots = lesions.spots.clip(box[:2] * 2, box[2:] * 2) if lesions else np.zeros((0, 4))
    return Region(
        box=(size * box).round(1).tolist(),
        label=finding.condition.label,
        crop=finding.condition.crop,
        score=finding.score,
        certain=not finding.doubt,
        sentence=sentence,
        extent=lesions.extent if lesions else None,
        spots=(spots[(spots[:, 2:] > spots[:, :2]).all(1)] * size).round(1).tolist(),
        alternatives=finding.alternatives,
    )
