"""From labelled images to a calibrated counter on disk."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from cropglass.counting.counter import Counter
from cropglass.counting.design import Design, working_scale
from cropglass.counting.evaluation import evaluate_counter
from cropglass.counting.judging.calibration import Calibration
from cropglass.counting.model.calibrated import CalibratedNet
from cropglass.counting.model.interface import Network
from cropglass.counting.model.networks import build_network, transfer
from cropglass.counting.training.distillation import join_taught
from cropglass.counting.training.eight_bits import eight_bit_ranges
from cropglass.counting.training.examples import Example, choose_design, load_examples, load_foreign
from cropglass.counting.training.fitting import fit
from cropglass.counting.training.recipe import Recipe
from cropglass.counting.training.splitting import split_samples
from cropglass.counting.training.thresholds import calibrate
from cropglass.errors import InvalidInput
from cropglass.labels import Dataset, Sample, record_images
from cropglass.store import CARD, WEIGHTS, StoredModel
from cropglass.weights import save_weights
from cropglass.wording import plural
from cropglass_client.schemas import Card, Source

_BAND_NAMES = ["red", "green", "blue", "band 4"]
_CPU = torch.device("cpu")


def train_counter(
    dataset: Dataset,
    name: str,
    folder: Path,
    *,
    recipe: Recipe = Recipe(),  # noqa: B008 - frozen
    start_from: StoredModel | None = None,
    device: torch.device = _CPU,
    gsd_cm: float | None = None,
    foreign: Sequence[Dataset] = (),
    taught: Sequence[Sample] = (),
    data: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> StoredModel:
    """Train, calibrate and validate a counter, and write it into `folder`.

    An interrupted run resumes when called again with the same folder, labels and recipe.
    `gsd_cm` is the resolution of images that state none; `data`, the labels' path, is noted on the card.
    `foreign` images, whose labels are ignored, show what the counter should refuse.
    `taught` images, which another counter marked, are learnt beside the labels and judge nothing.
    """
    train, validation = split_samples(Dataset([*dataset.samples, *taught]))
    train = [sample for sample in train if sample not in taught]
    recipe = _inherit(recipe, start_from)
    examples, gsd_cm = load_examples([*train, *taught, *validation], recipe.bands or 3, gsd_cm)
    held_out = examples[len(train) + len(taught) :]
    seen, matched = join_taught(examples[: len(train)], examples[len(train) : len(train) + len(taught)])
    strangers = [example for others in foreign for example in load_foreign(others)]
    design = choose_design(seen, recipe)
    if start_from and start_from.card.name == name and recipe.scale is None:
        # The same crop again: keep the working resolution that the weights were learnt at.
        kept = {
            "scale": working_scale(start_from.card, gsd_cm),
            "bands": design.bands,
            "scenes": True,
            "looks": 1,
            "tightest_spacing": 0.0,
        }
        design = Design.of(start_from.card).model_copy(update=kept)

    torch.manual_seed(recipe.seed)
    network = build_network(design, pretrained=start_from is None)
    if start_from:
        transfer(network_of(start_from).state_dict(), network)
    folder.mkdir(parents=True, exist_ok=True)
    run = repr((train, taught, validation, recipe, design, start_from and start_from.folder))
    checkpoint = folder / f"{hashlib.sha256(run.encode()).hexdigest()[:16]}.checkpoint"
    # An annealed run ends on its best weights. Images that choose among checks may not also calibrate.
    choosing = [] if design.architecture.method.annealed else held_out[::3]
    held_out = [example for example in held_out if example not in choosing] + matched
    spent = fit(network, seen, choosing, design, recipe, device, checkpoint, progress or (lambda _: None))
    net, calibration = calibrate(network, design, seen, held_out, strangers, device, spent.steps, recipe)

    plants = sum(len(example.points) for example in seen)
    card = Card(
        name=name,
        kind="counter",
        summary=f"Learnt from {plural(plants, 'plant')} in {plural(len(seen), 'image')}.",
        sources=[*dataset.sources, *(_as_refused(source) for others in foreign for source in others.sources)],
        bands=_BAND_NAMES[: design.bands],
        gsd_cm=gsd_cm,
        config={
            "training": {
                "steps": spent.steps,
                "seconds": round(spent.seconds),
                "seed": recipe.seed,
                "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
                "from": start_from and f"{start_from.card.name} version {start_from.card.version}",
            },
            "data": data and str(data),
            **record_images([*train, *taught], validation, start_from.card if start_from else None),
        },
    )
    model = write_counter(card, net, design, calibration, seen, held_out, folder)
    if validation:
        card.metrics = {"val": evaluate_counter(Counter(model, device, tuned=False), validation)}
        write_card(model)
    checkpoint.unlink(missing_ok=True)
    return model


def network_of(model: StoredModel) -> Network:
    return CalibratedNet.load(model.weights, Design.of(model.card)).network


def write_counter(
    card: Card,
    net: CalibratedNet,
    design: Design,
    calibration: Calibration,
    seen: Sequence[Example],
    held_out: Sequence[Example],
    folder: Path,
) -> StoredModel:
    """Store a calibrated net, with its ranges if it counts as well in eight bits."""
    state, device = net.state_dict(), net.gain.device
    if design.architecture.eight_bits:
        threshold = calibration.peak_threshold if calibration.counts_peaks else None
        state |= eight_bit_ranges(net, design, seen, held_out, device, threshold)
    card.config = {"design": design.model_dump(), "calibration": calibration.model_dump(), **card.config}
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(state, folder / WEIGHTS)
    write_card(model := StoredModel(card, folder))
    return model


def write_card(model: StoredModel) -> None:
    (model.folder / CARD).write_text(model.card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _as_refused(source: Source) -> Source:
    return source.model_copy(update={"name": f"{source.name} (as imagery to refuse)"})


def _inherit(recipe: Recipe, start_from: StoredModel | None) -> Recipe:
    """Settle the network and the bands, which a model to start from decides."""
    if start_from is None:
        return recipe.completed(recipe.network or "lean", 3)
    earlier = Design.of(start_from.card)
    if recipe.network not in (None, earlier.network):
        detail = f"{start_from.card.name} has the {earlier.network} network, not the {recipe.network} one."
        raise InvalidInput(detail, "Leave out --network or --from.")
    return recipe.completed(earlier.network, earlier.bands)
