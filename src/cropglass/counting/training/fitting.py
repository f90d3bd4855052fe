"""The optimisation loop: a schedule fitted to the time allowed, a weight average, early stopping, resume."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from cropglass.atomic import replacing
from cropglass.counting.design import Design
from cropglass.counting.training.collage import CollageSampler
from cropglass.counting.training.distillation import Crops
from cropglass.counting.training.examples import Example
from cropglass.counting.training.muon import Muon
from cropglass.counting.training.patches import PatchSampler
from cropglass.counting.training.precision import mixed_precision
from cropglass.counting.training.recipe import Recipe
from cropglass.counting.training.targets import Targets, counting_loss
from cropglass.errors import CropglassError

_CHECKS = 20
"""Validations, and checkpoints, in a full run."""
_PATIENCE = 6
_WARM_UP = 0.03
_AVERAGED_SHARE = 0.05
"""The weight average's memory, as a share of the steps so far."""
_VALIDATION_BATCHES = 12
_QUEUED_STEPS = 8
"""Steps that a GPU takes between two looks at the clock and two updates of the average."""


@dataclass
class Progress:
    """How far a run has come."""

    steps: int = 0
    seconds: float = 0.0
    checks: int = 0
    best_check: int = 0
    best_loss: float = math.inf


class _Learner:
    """A network, its running average and its optimiser."""

    def __init__(self, network: nn.Module, design: Design, recipe: Recipe, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network.train(not recipe.keeps_statistics)
        self._design = design
        self._method = method = design.architecture.method
        self._top_rate = recipe.learning_rate or method.learning_rate
        self.average = AveragedModel(self.network, device, multi_avg_fn=self._blend, use_buffers=True)
        self.average.eval().requires_grad_(False)
        encoder_share = recipe.encoder_share if design.architecture.pretrained else 1.0
        # Tensors, so that a captured step sees them change.
        self._rates = {share: torch.zeros((), device=device) for share in (1.0, encoder_share)}
        hidden, groups = list[Tensor](), defaultdict[tuple[float, float], list[Tensor]](list)
        for name, values in network.named_parameters():
            share = encoder_share if name.startswith("encoder.") else 1.0
            decay = 0.0 if values.ndim == 1 and method.decoupled else method.weight_decay
            by_muon = method.muon and values.ndim > 1 and not name.startswith("head.")
            (hidden if by_muon else groups[share, decay]).append(values)
        adam = torch.optim.Adam(
            [
                {"params": values, "lr": self._rates[share], "weight_decay": decay}
                for (share, decay), values in groups.items()
            ],
            betas=(0.9, 0.99),
            decoupled_weight_decay=method.decoupled,
            fused=True,
            capturable=device.type == "cuda",
        )
        self._optimisers: dict[str, torch.optim.Optimizer] = {"optimiser": adam}
        if hidden:
            self._optimisers["muon"] = Muon(hidden, self._rates[1.0], method.weight_decay)

    def _blend(self, averaged: Any, current: Any, updates: Tensor | int) -> None:
        memory = _AVERAGED_SHARE * int(updates) * self._method.annealed
        get_ema_multi_avg_fn(memory / (1 + memory))(averaged, current, updates)

    def schedule(self, done: float) -> None:
        """Set the learning rate for this share of the run."""
        shape = min(1, (done + 1e-3) / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        for share, rate in self._rates.items():
            rate.fill_(share * self._top_rate * (shape if self._method.annealed else 1))

    def loss(self, network: nn.Module, images: Tensor, targets: Targets) -> Tensor:
        return counting_loss(mixed_precision(network, images, self._design), targets, self._design)

    def step(self, images: Tensor, targets: Targets) -> None:
        self.network.zero_grad()
        self.loss(self.network, images, targets).backward()
        for optimiser in self._optimisers.values():
            optimiser.step()

    def restore(self, saved: dict) -> None:
        self.network.load_state_dict(saved["network"])
        self.average.load_state_dict(saved["average"])
        for name, optimiser in self._optimisers.items():
            rates = [group["lr"] for group in optimiser.param_groups]
            optimiser.load_state_dict(saved[name])
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate

    def state(self) -> dict:
        parts = {"network": self.network, "average": self.average, **self._optimisers}
        return {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]


def captured(step: Callable[[], None]) -> Callable[[], None]:
    """Record a step as a CUDA graph: launching its small kernels takes longer than running them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # These allocate the optimiser's state, which a graph cannot do.
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def fit(
    network: nn.Module,
    train: Sequence[Example],
    validation: Sequence[Example],
    design: Design,
    recipe: Recipe,
    device: torch.device,
    checkpoint: Path,
    report: Callable[[float], None],
    lessons: Crops | None = None,
) -> Progress:
    """Train a network in place, to the least `validation` loss or, with none, to the end of its schedule.

    It resumes from `checkpoint`. `lessons` take the place of the crops of `train`.
    """
    on_gpu = device.type == "cuda"
    batch, side = recipe.batch or (32 if on_gpu else 8), recipe.crop or (192 if on_gpu else 160)
    learner = _Learner(network, design, recipe, device)
    sampler = CollageSampler if recipe.few_squares else PatchSampler
    crops = sampler(train, design, side, device, recipe.most_zoom)
    torch.manual_seed(recipe.seed)
    held_out = PatchSampler(validation, design, side, device) if validation else crops
    checks = [held_out.draw(batch, varied=False) for _ in range(_VALIDATION_BATCHES)]
    progress, best = Progress(), copy.deepcopy(learner.average.module.state_dict())
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        learner.restore(saved)
        progress, best = Progress(**saved["progress"]), saved["best"]

    def done() -> float:
        return progress.steps / recipe.steps if recipe.steps else progress.seconds / (60 * recipe.minutes)

    def step() -> None:
        learner.step(*(lessons or crops).draw(batch))

    run = captured(step) if on_gpu and not lessons else step
    started = time.monotonic() - progress.seconds
    while done() < 1 and progress.checks - progress.best_check < _PATIENCE:
        torch.manual_seed(recipe.seed * 1000 + progress.checks + 1)  # So a resumed run draws the same crops.
        pause = (progress.checks + 1) / (min(_CHECKS, 1 + recipe.steps // 100) if recipe.steps else _CHECKS)
        while done() < pause:
            learner.schedule(done())
            run()
            progress.steps += 1
            if not on_gpu or progress.steps % _QUEUED_STEPS == 0 or done() >= pause:
                learner.average.update_parameters(learner.network)  # This waits for the GPU.
            progress.seconds = time.monotonic() - started
            report(min(done(), 1))
        with torch.no_grad():
            loss = float(sum(learner.loss(learner.average, *check) for check in checks))
        if not math.isfinite(loss):
            checkpoint.unlink(missing_ok=True)
            raise CropglassError("Training diverged.", "Try another seed.")
        progress.checks += 1
        if loss < progress.best_loss or not validation:
            progress.best_check, progress.best_loss = progress.checks, loss
            best = copy.deepcopy(learner.average.module.state_dict())
        with replacing(checkpoint) as draft:
            torch.save({**learner.state(), "progress": asdict(progress), "best": best}, draft)
    network.load_state_dict(best)
    network.eval()
    return progress
