"""An image file's identity, which survives renaming and moving."""

import hashlib
from pathlib import Path


def digest(image: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with image.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
