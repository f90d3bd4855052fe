"""Carry out a plan: gather its sets, learn from them, and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import torch

from cropglass.counting.bundled.plans import Plan
from cropglass.counting.bundled.transplanting import close_rows, transplant
from cropglass.counting.counter import Counter
from cropglass.counting.design import Design, coarseness
from cropglass.counting.model.interface import Network
from cropglass.counting.model.networks import build_network
from cropglass.counting.training.distillation import Crops, Rehearsal, Tutor, label_with
from cropglass.counting.training.examples import Example, load_examples
from cropglass.counting.training.familiarity import KNOWN_SCENES
from cropglass.counting.training.fitting import Progress, fit
from cropglass.counting.training.patches import PatchSampler
from cropglass.counting.training.splitting import split_samples
from cropglass.counting.training.thresholds import calibrate
from cropglass.counting.training.train import network_of, write_counter
from cropglass.labels import Sample, read_dataset, record_images
from cropglass.store import BUNDLED_STEP, StoredModel
from cropglass.weights import load_weights
from cropglass_client.schemas import Card, Source

EFFORT = 4000
"""Calibration takes as much care as after this many steps."""
_WAY_BACK = 0.75
"""Weights this far back to the earlier ones keep most of both skills (Wortsman et al. 2022)."""


@dataclass
class Lessons:
    """A plan's images. `extra` are altered copies, which are learnt from and never calibrated on."""

    known: list[torch.Tensor]
    train: list[Example] = field(default_factory=list)
    extra: list[Example] = field(default_factory=list)
    validation: list[Example] = field(default_factory=list)
    samples: tuple[list[Sample], list[Sample]] = field(default_factory=lambda: ([], []))
    sources: list[Source] = field(default_factory=list)


def gather(plan: Plan, manifests: Path, marker: Counter | None, without: Sequence[str] = ()) -> Lessons:
    """Each set keeps validation images of its own. Images and scenes named in `without` are left out."""
    unknown = {*without, *(Path(part.manifest).name for part in plan.parts)}
    known = [scenes for name, scenes in load_weights(KNOWN_SCENES).items() if name not in unknown]
    lessons, rng = Lessons(known), np.random.default_rng(0)
    for part in plan.parts:
        dataset = read_dataset(manifests / f"{part.manifest}.yaml")
        train, validation = (
            [sample for sample in split if not any(name in str(sample.image) for name in without)]
            for split in split_samples(dataset)
        )
        validation = [] if part.use == "familiar" else validation
        if not (samples := train + validation):
            continue
        marked = label_with(marker, samples) if marker and part.gaps else samples
        examples, gsd_cm = load_examples(marked, 3, None)
        ratio = coarseness(plan.gsd_cm, gsd_cm)
        examples = [
            replace(
                one,
                field=part.manifest,
                coarseness=ratio,
                filled=len(one.points) - len(sample.centres),
                weight=part.weight,
            )
            for one, sample in zip(examples, samples, strict=True)
        ]
        seen = examples[: len(train)]
        lessons.train += seen
        lessons.validation += examples[len(train) :]
        if part.crowded:
            doubled = [transplant(one, rng) for one in seen * part.crowded]
            lessons.extra += close_rows(seen * 2 + doubled, rng)
        lessons.samples[0].extend(train)
        lessons.samples[1].extend(validation)
        lessons.sources += dataset.sources
    return lessons


def learn(
    plan: Plan, earlier: StoredModel | None, lessons: Lessons, device: torch.device, checkpoint: Path
) -> tuple[Network, Progress]:
    """Go on from an earlier counter or from ImageNet. One with another network than the plan's teaches it."""
    design, recipe, uses = plan.design, plan.recipe, {part.manifest: part.use for part in plan.parts}
    labelled = [one for one in lessons.train + lessons.extra if uses[one.field] == "learnt"]

    def crops(examples: Sequence[Example]) -> PatchSampler:
        assert recipe.crop
        return PatchSampler(examples, design, recipe.crop, device, recipe.most_zoom)

    torch.manual_seed(recipe.seed)
    taught: Crops | None = None
    if earlier is None:
        network = build_network(design, pretrained=True)
    elif Design.of(earlier.card).network != design.network:
        network = build_network(design, pretrained=True)
        taught = Tutor(network_of(earlier).to(device), crops(labelled), design)
    else:
        network, teacher = network_of(earlier), network_of(earlier).to(device)
        if rehearsed := [one for one in lessons.train if uses[one.field] == "rehearsed"]:
            taught = Rehearsal(teacher, crops(rehearsed), crops(labelled), design)
    spent = fit(network, labelled, [], design, recipe, device, checkpoint, lambda _: None, taught)
    if isinstance(taught, Rehearsal):
        for new, old in zip(network.parameters(), teacher.parameters(), strict=True):
            new.data.lerp_(old.data, _WAY_BACK)
    return network, spent


def finish(
    name: str,
    plan: Plan,
    network: Network,
    lessons: Lessons,
    training: dict,
    folder: Path,
    device: torch.device,
) -> StoredModel:
    """Calibrate a network that has learnt these lessons, and write it as a bundled counter."""
    seen, held_out = lessons.train, lessons.validation
    net, calibration = calibrate(
        network, plan.design, seen, held_out, (), device, EFFORT, plan.recipe, lessons.known
    )
    calibration = calibration.model_copy(update={"unfamiliar_factor": plan.unfamiliar_factor})
    card = Card(
        name=name,
        version=plan.release * BUNDLED_STEP,
        created=datetime.now(UTC).replace(microsecond=0),
        kind="counter",
        summary=plan.summary,
        sources=lessons.sources,
        bands=["red", "green", "blue"],
        gsd_cm=plan.gsd_cm,
        config={"training": training, "data": None, **record_images(*lessons.samples)},
    )
    return write_counter(card, net, plan.design, calibration, seen, held_out, folder)
