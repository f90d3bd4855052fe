"""How to train a counter. Whatever is left as None is chosen from the labels and the device."""

from dataclasses import dataclass, replace

from cropglass.counting.architectures import ARCHITECTURES, NetworkName


@dataclass(frozen=True)
class Recipe:
    """The defaults need no tuning."""

    minutes: float = 5.0
    """The time allowed for optimisation. The learning rate's schedule is fitted into it."""
    steps: int | None = None
    """An exact number of steps in place of the clock, which makes a run repeatable."""
    seed: int = 0
    network: NetworkName | None = None
    """`lean`, or that of the model started from. `paper` also brings the paper's loss and optimiser."""
    bands: int | None = None
    """3, or that of the model started from. 4 adds a TIFF's fourth band, such as near infrared."""
    scale: float | None = None
    """Working pixels per pixel of the training imagery."""
    sigma: float | None = None
    """The density kernel's standard deviation, in working pixels."""
    match_px: float | None = None
    """How near a label a peak must be to count as found, in pixels of the training imagery."""
    most_zoom: float | None = None
    """How many times larger or smaller than in the training imagery plants may be."""
    batch: int | None = None
    crop: int | None = None
    learning_rate: float | None = None
    encoder_share: float = 1.0
    """Of the learning rate, for an encoder that starts from ImageNet. Few labels would undo what it knows."""
    few_squares: bool = False
    """Whether the labels are a few small squares. Crops are then collages, and the count is of peaks."""
    keeps_statistics: bool = False
    """Whether batch normalisation stays as it was learnt, for a light touch to a finished network."""

    def completed(self, network: NetworkName, bands: int) -> "Recipe":
        """Name the network and the default bands, and fill in what that network's method fixes."""
        method = ARCHITECTURES[network].method
        names = ("scale", "sigma", "most_zoom", "batch", "crop", "learning_rate")
        settled = {name: getattr(self, name) or getattr(method, name) for name in names}
        return replace(self, network=network, bands=self.bands or bands, **settled)
