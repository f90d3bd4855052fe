"""The wire contract for labelling, training and promotion. Points are pixels of the upright tile."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, WithJsonSchema

from cropglass_client.field_schemas import JobState
from cropglass_client.schemas import Problem

# Strict, or `true` would pass for 1. Described as a plain array, since OpenAPI tools misread tuples.
Point = Annotated[
    tuple[StrictFloat, StrictFloat],
    WithJsonSchema({"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}),
]


class Tile(BaseModel):
    """An image that is labelled, or waits to be."""

    id: str = Field(description="A hash of its pixels.")
    name: str
    width: int
    height: int
    labelled: bool
    points: list[Point] = Field([], description="The saved plants, or else those that the model found.")
    ranked_by: int | None = Field(None, description="The version that suggested the points.")
    priority: float = Field(0, description="The default picker's score. The highest comes first.")


class TileOptions(BaseModel):
    """How to take in an image for labelling."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str = Field("tile", min_length=1, max_length=255, description="The file's name.")
    size: int = Field(512, ge=64, le=2048, description="Side of the tiles that a large image is cut into.")
    limit: int = Field(40, ge=1, le=200, description="Most tiles to cut, spread over the whole image.")
    gsd_cm: float | None = Field(None, gt=0, description="Ground size of a pixel. A GeoTIFF states its own.")


class Labels(BaseModel):
    """Every plant in a tile. An empty list says that it shows none."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    points: list[Point] = Field(max_length=50_000, description="x and y of each.")


class TrainingOptions(BaseModel):
    """How to train."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    minutes: float = Field(5, gt=0, le=240, description="Time to spend on learning.")
    steps: int | None = Field(
        None, ge=1, le=100_000, description="Steps instead of time, for a repeatable run."
    )


class Comparison(BaseModel):
    """A new version beside the one that was served, scored on the same validation tiles."""

    version: int
    current_version: int | None
    candidate: dict[str, float | None]
    current: dict[str, float | None] | None
    better: bool
    reason: str
    train_images: int
    validation_images: int


class Training(BaseModel):
    """A counter that a server trains in the background. The new version is stored, but not promoted."""

    id: str
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    model: str
    created: datetime
    result: Comparison | None = None
    error: Problem | None = None


class Promotion(BaseModel):
    """The version to serve from now on."""

    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, le=1_000_000)


class Versions(BaseModel):
    """A model's stored versions, oldest first, and the one that is served."""

    stored: list[int]
    promoted: int | None
