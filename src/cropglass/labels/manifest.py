"""cropglass.yaml: what a data set says of itself that its label format has no place for."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from cropglass.labels.dataset import LabelledBox, Sample
from cropglass.labels.documents import load_yaml
from cropglass.labels.faults import reading
from cropglass_client.schemas import Source

MANIFEST = "cropglass.yaml"


class _Source(Source):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def parse(cls, entry: Any) -> Any:
        if isinstance(entry, dict):
            return {"licence" if key == "license" else key: value for key, value in entry.items()}
        return entry


class Manifest(BaseModel):
    """The file's keys. A misspelt one is refused, since it would lose a credit or a crop in silence."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    format: Literal["1"] = "1"
    data: list[str] = []
    sources: list[_Source] = []
    rename: dict[str, str] = {}
    crop: str | None = None
    crops: dict[str, str] = {}
    unmarked: Literal["skip", "empty"] | None = None

    @field_validator("data", "sources", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> list[Any]:
        return [_Source.parse(entry) for entry in (value if isinstance(value, list) else [value])]

    @classmethod
    def load(cls, file: Path) -> "Manifest":
        """Read a manifest."""
        with reading(file):
            return cls.model_validate(load_yaml(file) or {})

    def paths(self, file: Path) -> list[Path]:
        """The data that this manifest, stored in `file`, names."""
        entries = (Path(os.path.expandvars(entry)).expanduser() for entry in self.data)
        return [Path(os.path.normpath(file.parent / entry)) for entry in entries]

    def credits(self) -> list[Source]:
        """The sources, as a model's card holds them."""
        return [Source(**source.model_dump()) for source in self.sources]

    def apply(self, sample: Sample) -> Sample:
        """Rename a sample's labels, and give them their crops."""
        return replace(sample, boxes=tuple(map(self._box, sample.boxes)))

    def _box(self, box: LabelledBox) -> LabelledBox:
        label = self.rename.get(box.label, box.label)
        crop = self.crops.get(label) or self.crops.get(box.label) or self.crop or box.crop
        return replace(box, label=label, crop=crop)
