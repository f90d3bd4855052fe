"""Give a bundled counter a new judge of scenes, and leave how it counts as it is."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import torch

from cropglass.counting.bundled.making import EFFORT, gather
from cropglass.counting.bundled.plans import PLANS
from cropglass.counting.design import Design
from cropglass.counting.model.calibrated import CalibratedNet
from cropglass.counting.model.scenes import SceneJudge
from cropglass.counting.training.thresholds import fit_judge, novelty_limit
from cropglass.counting.training.train import write_card
from cropglass.store import BUNDLED_STEP, StoredModel
from cropglass.weights import save_weights


@torch.no_grad()
def rejudge(
    earlier: StoredModel, manifests: Path, folder: Path, without: Sequence[str] = (), effort: int = EFFORT
) -> StoredModel:
    """The judge knows nothing of the sets or sites in `without`. Its eight-bit ranges still hold."""
    plan = PLANS[earlier.card.name]
    uncrowded = tuple(replace(part, crowded=0) for part in plan.parts)
    lessons = gather(replace(plan, parts=uncrowded), manifests, None, without)
    net = CalibratedNet.load(earlier.weights, Design.of(earlier.card))
    net.scenes = SceneJudge(plan.design.bands, plan.design.looks)
    fit_judge(net, plan.design, lessons.train, (), effort, plan.recipe, lessons.known)

    card = earlier.card.model_copy(deep=True)
    card.version, card.created = plan.release * BUNDLED_STEP, datetime.now(UTC).replace(microsecond=0)
    limit = novelty_limit(net, plan.design, lessons.train, lessons.validation)
    card.config["calibration"] |= {"unfamiliar_above": limit, "unfamiliar_factor": plan.unfamiliar_factor}
    card.config["design"]["looks"] = plan.design.looks
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(net.state_dict() | dict(net.ranges), (model := StoredModel(card, folder)).weights)
    write_card(model)
    return model
