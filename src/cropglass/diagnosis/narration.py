"""Has the LSTMs write for a whole batch of photos at once, and checks what they wrote."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cropglass.diagnosis.boxes import shift
from cropglass.diagnosis.detector import Detections
from cropglass.diagnosis.facts import STAGES, Facts, region_facts, scene_facts, stage
from cropglass.diagnosis.glocal import Glocal
from cropglass.diagnosis.language import Prompt, Writer
from cropglass.diagnosis.lexicon import fill, own_topic, slots
from cropglass.diagnosis.verdict import Finding, Verdict
from cropglass.diagnosis.wording import HEDGES, REGION_WORDINGS, SCENE_WORDINGS, STYLES


class Brief(NamedTuple):
    """What one sentence is to say."""

    facts: Facts
    own_topic: str
    style: int
    stage: str | None = None


class Author:
    """A writer, held to the facts."""

    def __init__(self, writer: Writer, wordings: dict[str, list[str]]) -> None:
        self.writer, self.wordings = writer, wordings
        self._topics = {topic: number for number, topic in enumerate(writer.lexicon.topics)}
        # Users' own sentences have no slots, so their stage words are checked against the measured stage.
        bare = [word.strip(".,;:").lower() for word in writer.lexicon.words]
        self._wrong_words = {
            true: np.isin(bare, [other for other in STAGES if true not in (other, None)])
            for true in (*STAGES, None)
        }

    def write(self, briefs: Sequence[Brief], views: list[Tensor]) -> tuple[list[str], Tensor]:
        """Give the finished sentences, and their words' numbers."""
        own = [brief.own_topic in self._topics for brief in briefs]
        cues = [
            (self._topics[brief.own_topic], 0) if is_own else (self._topics[brief.facts.topic], brief.style)
            for brief, is_own in zip(briefs, own, strict=True)
        ]
        device = views[0].device
        avoid = (
            torch.from_numpy(np.stack([self._wrong_words[b.stage] for b in briefs])).to(device)
            if any(own)
            else None
        )
        words = self.writer.write(Prompt(views, *torch.tensor(cues, device=device).T), avoid)
        drafts = map(self.writer.lexicon.decode, words.tolist())
        rows = zip(briefs, own, drafts, strict=True)
        return [draft if is_own else self._finish(brief, draft) for brief, is_own, draft in rows], words

    def _finish(self, brief: Brief, draft: str) -> str:
        """A draft that drops or repeats a fact, or its hedge, gives way to the wording that the LSTM was taught."""
        taught = self.wordings[brief.facts.topic][brief.style]
        complete = draft.endswith(".") and _claims(draft) == _claims(taught)
        return fill(draft if complete else taught, brief.facts.slots)


class Narrator:
    def __init__(self, model: Glocal) -> None:
        self.model = model
        self._regions = Author(model.region_writer, REGION_WORDINGS)
        self._scenes = Author(model.scene_writer, SCENE_WORDINGS)

    def describe_regions(
        self, verdicts: Sequence[Verdict], found: Detections
    ) -> list[tuple[str, list[float]]]:
        """Each finding's sentence, and its box as corrected by that sentence, in order."""
        rows = [
            (photo, rank, f)
            for photo, verdict in enumerate(verdicts)
            for rank, f in enumerate(verdict.findings)
        ]
        if not rows:
            return []
        photos, candidates = torch.tensor(
            [(photo, f.candidate) for photo, _, f in rows], device=found.scene.device
        ).T
        features, boxes = found.features[photos, candidates], found.boxes[photos, candidates]
        briefs = [_region_brief(finding, rank) for _, rank, finding in rows]
        sentences, words = self._regions.write(briefs, self.model.views(features, found.scene[photos]))
        if self.model.locator is not None:
            boxes = shift(boxes, self.model.locator(features, words))
        return list(zip(sentences, boxes.clamp(0, 1).tolist(), strict=True))

    def describe_scenes(self, verdicts: Sequence[Verdict], found: Detections) -> list[str]:
        photos = [
            photo
            for photo, verdict in enumerate(verdicts)
            if verdict.findings and verdict.status != "poor_photo"
        ]
        briefs = [_scene_brief(verdicts[photo].findings) for photo in photos]
        written = (
            dict(zip(photos, self._scenes.write(briefs, [found.scene[photos]])[0], strict=True))
            if photos
            else {}
        )
        return [
            written.get(photo) or verdict.reason or "No leaf scores as high as was asked for."
            for photo, verdict in enumerate(verdicts)
        ]


def _claims(text: str) -> tuple[list[str], bool]:
    return sorted(slot.removeprefix("a_") for slot in slots(text)), HEDGES.isdisjoint(text.split())


def _style(label: str, rank: int) -> int:
    """Neighbouring sentences differ in wording, and the same photo always reads the same."""
    return (zlib.crc32(label.encode()) + 5 * rank) % STYLES


def _region_brief(finding: Finding, rank: int) -> Brief:
    label, lesions = finding.condition.label, finding.lesions
    return Brief(
        region_facts(finding), own_topic([label]), _style(label, rank), lesions and stage(lesions.extent)
    )


def _scene_brief(findings: Sequence[Finding]) -> Brief:
    labels = [finding.condition.label for finding in findings]
    return Brief(scene_facts(findings), own_topic(labels), _style(labels[0], len(labels)))
