"""Models by name and version.

    HOME/models/NAME/VERSION/       card.json and weights.safetensors, never changed once there
    HOME/models/NAME/promoted.json  the versions promoted so far; the last one is served

Every change is one rename, so readers take no lock and replicas can share the folder.
A bundled model is version 1 of its name.
"""

import builtins
import re
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

import cropglass_models
from cropglass.atomic import replacing
from cropglass.errors import Conflict, CropglassError, InvalidInput, NotFound
from cropglass_client.schemas import Card, Kind

BUNDLED = Path(cropglass_models.__file__).parent
CARD = "card.json"
WEIGHTS = "weights.safetensors"
_CARD_FORMAT = 1
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class StoredModel:
    """One version of a model. Two are equal, and hash alike, when they share a folder."""

    card: Card = field(compare=False)
    folder: Path

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @classmethod
    def open(cls, folder: Path) -> "StoredModel":
        """Read the model in a folder."""
        path = Path(folder) / CARD
        try:
            card = Card.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            raise NotFound(f"{folder} holds no {CARD}.", "Name a model's folder.") from None
        except ValidationError as error:
            raise CropglassError(f"{path} is damaged.", "Restore it, or promote another version.") from error
        if card.format > _CARD_FORMAT:
            raise CropglassError(f"{path} was written by a newer Cropglass.", "Upgrade Cropglass.")
        return cls(card, path.parent)


class _Promotions(BaseModel):
    format: Literal[1] = 1
    history: list[int] = Field(min_length=1)


class ModelStore:
    """The bundled models and those trained under one home folder."""

    def __init__(self, home: Path) -> None:
        self.root = Path(home) / "models"

    def get(self, name: str, version: int | None = None) -> StoredModel:
        """Find a version, by default the promoted one. Cheap enough to call for every request."""
        if _NAME.fullmatch(name):
            wanted = self.promoted(name) if version is None else version
            if wanted is not None and (model := self._find(name, wanted)):
                return model
        if not (numbers := self._numbers(name)):
            raise NotFound(f"There is no model {name[:80]!r}.", f"Choose from: {', '.join(self.names())}.")
        if version is None:
            remedy = f"Run `cropglass models promote {name} {numbers[-1]}`."
            raise NotFound(f"No version of {name} is promoted.", remedy)
        raise NotFound(f"{name} has no version {version}.", f"Choose from: {', '.join(map(str, numbers))}.")

    def promoted(self, name: str) -> int | None:
        """The number of the version that is served, if one is."""
        history = self._history(name)
        return history[-1] if history else None

    def names(self) -> builtins.list[str]:
        """Every model's name, whether or not a version of it is promoted."""
        found = {folder.name for folder in (*BUNDLED.glob("*"), *self.root.glob("*"))}
        return sorted(name for name in found if self._numbers(name))

    def list(self) -> builtins.list[StoredModel]:
        """The promoted version of every model, by name."""
        return [self.get(name) for name in self.names() if self.promoted(name)]

    def versions(self, name: str) -> builtins.list[StoredModel]:
        """Every version of a model, oldest first; none if the name is unknown."""
        return [self.get(name, number) for number in self._numbers(name)]

    def check_name(self, name: str, kind: Kind) -> None:
        """Refuse a name that `add` would refuse, so that a trainer can say so before it starts."""
        if not _NAME.fullmatch(name):
            remedy = "Use up to 64 lower-case letters, digits, '-' and '_', starting with a letter or digit."
            raise InvalidInput(f"{name[:80]!r} cannot name a model.", remedy)
        if (numbers := self._numbers(name)) and (taken := self.get(name, numbers[-1]).card.kind) != kind:
            raise Conflict(f"{name} is a {taken}.", f"Give the {kind} another name.")

    def add(self, card: Card, weights: Path, promote: bool) -> StoredModel:
        """Copy weights in as the next version of `card.name`."""
        self.check_name(card.name, card.kind)
        with self._lock(card.name):
            self.check_name(card.name, card.kind)  # Another trainer may have taken the name meanwhile.
            version = max(self._numbers(card.name), default=0) + 1
            draft = self.root / card.name / ".draft"
            try:
                draft.mkdir(exist_ok=True)
                with replacing(draft / WEIGHTS) as path:
                    shutil.copyfile(weights, path)
                with replacing(draft / CARD) as path:
                    text = card.model_copy(update={"version": version}).model_dump_json(indent=2)
                    path.write_text(text + "\n", encoding="utf-8")
                draft.rename(draft.with_name(str(version)))
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return self.promote(card.name, version) if promote else self.get(card.name, version)

    def promote(self, name: str, version: int) -> StoredModel:
        """Serve this version from now on."""
        model = self.get(name, version)
        with self._lock(name):
            history = self._history(name)
            if history[-1:] != [version]:
                self._record(name, [*history, version])
        return model

    def rollback(self, name: str) -> StoredModel:
        """Undo the latest promotion, and return the version that is served again."""
        if not self._numbers(name):
            self.get(name)  # Raises, with the names that exist.
        with self._lock(name):
            history = self._history(name)[:-1]
            if not history:
                raise Conflict(f"{name} has no earlier promotion.", "Promote a version by its number.")
            model = self.get(name, history[-1])
            self._record(name, history)
        return model

    def _find(self, name: str, version: int) -> StoredModel | None:
        folders = [self.root / name / str(version), *([BUNDLED / name] if version == 1 else [])]
        for folder in folders:
            try:
                return _open_cached(folder, (folder / CARD).stat().st_mtime_ns)
            except FileNotFoundError:
                continue
        return None

    def _numbers(self, name: str) -> builtins.list[int]:
        if not _NAME.fullmatch(name):
            return []
        folders = (card.parent.name for card in (self.root / name).glob(f"*/{CARD}"))
        return sorted({int(folder) for folder in folders if folder.isdecimal()}.union(_bundled(name)))

    def _history(self, name: str) -> builtins.list[int]:
        if not _NAME.fullmatch(name):
            return []
        path = self.root / name / "promoted.json"
        try:
            return _Promotions.model_validate_json(path.read_bytes()).history
        except FileNotFoundError:
            return _bundled(name)
        except ValidationError as error:
            detail = f"{path} is damaged, or was written by a newer Cropglass."
            raise CropglassError(detail, "Delete it and promote a version again.") from error

    def _record(self, name: str, history: builtins.list[int]) -> None:
        with replacing(self.root / name / "promoted.json") as path:
            path.write_text(_Promotions(history=history).model_dump_json() + "\n", encoding="utf-8")

    def _lock(self, name: str) -> AbstractContextManager[object]:
        from filelock import FileLock  # Slow to import, and only writers need it.

        (self.root / name).mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / name / ".lock")


def _bundled(name: str) -> list[int]:
    return [1] if (BUNDLED / name / CARD).exists() else []


@lru_cache(maxsize=256)
def _open_cached(folder: Path, modified_ns: int) -> StoredModel:
    return StoredModel.open(folder)
