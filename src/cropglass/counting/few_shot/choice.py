"""Choose how to learn a crop: by the few-click learner, by the fast network, or by one teaching the other."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from cropglass.counting.counter import Counter
from cropglass.counting.design import Design
from cropglass.counting.evaluation import score_samples, summarise
from cropglass.counting.few_shot.intervals import errors_of
from cropglass.counting.few_shot.learner import PRIOR, Learner
from cropglass.counting.few_shot.train import Learnt, train_few_shot
from cropglass.counting.training.distillation import label_with
from cropglass.counting.training.recipe import Recipe
from cropglass.counting.training.train import train_counter
from cropglass.errors import InvalidInput
from cropglass.labels import Dataset, Sample
from cropglass.promotion import compare, judge
from cropglass.runtime import Device
from cropglass.store import StoredModel

FEW_CLICKS = 400

_CLICKS_FOR_FAST = 150
_MINUTES_FOR_FAST = 2
_TEACHER_SHARE = 0.08
_LABELLED_BY = 0.35
"""The share of the time by which the teacher stops labelling."""
_MOST_UNLABELLED = 400
_STUDENT_SCALE = 0.7
"""Of the teacher's. The fast network tells plants apart at about 24 pixels."""
_ENCODER_SHARE, _ENCODER_SHARE_DISTILLED = 0.03, 0.1
_MOST_ZOOM = 1.9
"""A few squares lack the field's smallest and largest plants. Unlabelled imagery shows them."""


def wants_few_shot(samples: Iterable[Sample], recipe: Recipe) -> bool:
    """Whether the few-click learner was asked for, or labels are few and no option is a network's alone."""
    if recipe.network is not None:
        return recipe.network == "few-shot"
    clicks = sum(len(sample.centres) for sample in samples if sample.split in ("train", None))
    return clicks <= FEW_CLICKS and recipe.steps is None and recipe.bands in (None, 3)


def network_of(model: StoredModel) -> StoredModel:
    """A model to start a network's training from."""
    if Design.of(model.card).network == "few-shot":
        detail = (
            f"{model.card.name} is a few-click counter, which has no weights for a network to start from."
        )
        raise InvalidInput(detail, "Leave out --from.")
    return model


def learn_from_clicks(
    dataset: Dataset,
    name: str,
    folder: Path,
    *,
    recipe: Recipe,
    device: Device = "cpu",
    gsd_cm: float | None = None,
    unlabelled: Iterable[Sample] | None = None,
    progress: Callable[[float], None] = lambda _: None,
    prior: Path = PRIOR,
) -> Learnt:
    """Fit the few-click learner. Given the means, also train the fast network, and keep that if it holds.

    The means are `unlabelled` imagery of the same field, or else enough clicks and minutes.
    """
    if recipe.bands == 4:
        raise InvalidInput(
            "The few-click learner reads three bands.", "Leave out --bands, or name a --network."
        )
    started, marked = time.monotonic(), [*dataset.split("train"), *dataset.split(None)]

    def spent() -> float:
        return (time.monotonic() - started) / (60 * recipe.minutes)

    distils = unlabelled is not None
    goes_on = distils or _affords_network(marked, recipe)
    share = _TEACHER_SHARE if goes_on else 1.0
    teacher = train_few_shot(
        dataset,
        name,
        folder / "few-shot",
        replace(recipe, minutes=recipe.minutes * share),
        Learner(device, prior),
        gsd_cm,
        lambda done: progress(share * done),
    )
    if not goes_on or (distils and not judge(teacher.model.card).learnt):
        return teacher

    taught: list[Sample] = []
    if unlabelled is not None:
        counter = Counter(teacher.model, device, tuned=False)
        for sample in islice(unlabelled, _MOST_UNLABELLED):
            taught += label_with(counter, [replace(sample, split="train")])
            progress(share := min(spent(), _LABELLED_BY))
            if recipe.steps is None and share == _LABELLED_BY:
                break
        if not any(sample.points for sample in taught):
            raise InvalidInput(
                "No plant was found in the unlabelled imagery.", "Give more of the same field."
            )
    train, judges = _hold_out(marked)
    design = Design.of(teacher.model.card)
    student = train_counter(
        Dataset([*train, *judges], teacher.model.card.sources if distils else dataset.sources),
        name,
        folder,
        recipe=replace(
            recipe,
            minutes=recipe.minutes * (1 - share),
            network=None if recipe.network == "few-shot" else recipe.network,
            scale=recipe.scale or _STUDENT_SCALE * design.scale,
            match_px=design.match_radius / design.scale,
            encoder_share=_ENCODER_SHARE_DISTILLED if distils else _ENCODER_SHARE,
            most_zoom=recipe.most_zoom or (None if distils else _MOST_ZOOM),
            few_squares=True,
        ),
        device=torch.device(device),
        gsd_cm=teacher.model.card.gsd_cm,
        taught=taught,
        progress=lambda done: progress(share + (1 - share) * done),
    )
    held_out = score_samples(Counter(student, device, tuned=False), judges)
    return _stronger(teacher, Learnt(student, held_out), len(taught))


def _affords_network(marked: Sequence[Sample], recipe: Recipe) -> bool:
    clicks = [len(sample.centres) for sample in marked if sample.centres]
    enough = sum(clicks) >= _CLICKS_FOR_FAST and len(clicks) > 1 and recipe.minutes >= _MINUTES_FOR_FAST
    return enough and recipe.network is None


def _hold_out(marked: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Deal images from the fullest, so that those held out show plants and are as full as the rest."""
    one_in = 4 if sum(len(sample.centres) for sample in marked) >= _CLICKS_FOR_FAST else 2
    ranked = sorted(marked, key=lambda sample: -len(sample.centres))
    held = ranked[int(len(ranked) > 1 and bool(ranked[1].centres)) :: one_in]
    train = [replace(sample, split="train") for sample in marked if sample not in held]
    return train, [replace(sample, split="val") for sample in held]


def _stronger(teacher: Learnt, student: Learnt, unlabelled: int) -> Learnt:
    """The student, unless it is clearly worse on the clicks. Either card says how the two compared."""
    images = {one.sample.image for one in student.held_out}
    slow = summarise([one for one in teacher.held_out if one.sample.image in images] or teacher.held_out)
    fast = summarise(student.held_out)
    holds = judge(student.model.card).learnt and compare(fast, slow) != "worse"
    card, taught = (student if holds else teacher).model.card, teacher.model.card
    card.config["clicks"] = taught.config["clicks"]
    card.config["choice"] = (
        f"On {fast['plants']:.0f} held-out clicks the fast network has F1 {fast['f1']:.2f} and is "
        f"{fast['mapd']:.0f}% off, and the few-click learner {slow['f1']:.2f} and {slow['mapd']:.0f}%: "
        f"the {'first' if holds else 'second'} was kept."
    )
    if not holds:
        return teacher
    card.config["calibration"]["errors"] = errors_of(fast).model_dump()
    card.summary = (
        f"{taught.summary[:-1]}, and {unlabelled} unlabelled tiles." if unlabelled else taught.summary
    )
    return student
