"""The TorchServe handler that counts plants."""

from typing import TYPE_CHECKING

from cropglass.errors import CropglassError
from cropglass.images import Picture
from cropglass.store import StoredModel
from cropglass_client.schemas import CountOptions, CountResult
from cropglass_handlers.batch import ImageWorker

if TYPE_CHECKING:
    from cropglass.counting.counter import Counter


class CounterHandler(ImageWorker["Counter"]):
    options_type = CountOptions

    def build(self, stored: StoredModel) -> "Counter":
        from cropglass.counting.counter import Counter

        return Counter(stored, self.device)

    def predict(
        self, model: "Counter", pictures: list[Picture], options: list[CountOptions]
    ) -> list[CountResult | CropglassError]:
        return model.count(pictures, options)
