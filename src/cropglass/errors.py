"""Failures that a user can act on. Each names its cause and a remedy, and maps to one HTTP status."""

from typing import ClassVar

from cropglass_client.schemas import Problem


class CropglassError(Exception):
    """The root of the tree."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"

    def __init__(self, detail: str, remedy: str | None = None) -> None:
        super().__init__(detail, remedy)
        self.detail = detail
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.detail} {self.remedy}" if self.remedy else self.detail

    def problem(self) -> Problem:
        """Describe this failure as an RFC 9457 document."""
        kind = "urn:cropglass:" + self.title.lower().replace(" ", "-")
        return Problem(
            type=kind, title=self.title, status=self.status, detail=self.detail, remedy=self.remedy
        )


class InvalidInput(CropglassError):
    """A file or an option cannot be used as it is."""

    status = 422
    title = "Invalid input"


class UnsupportedFormat(InvalidInput):
    """The bytes are in no format that Cropglass reads."""

    status = 415
    title = "Unsupported format"


class TooLarge(InvalidInput):
    """The input is past a stated limit."""

    status = 413
    title = "Too large"


class NotFound(CropglassError):
    """No model, version or job has that name."""

    status = 404
    title = "Not found"


class Conflict(CropglassError):
    """The request is sound, but not in the state that the model or job is in."""

    status = 409
    title = "Conflict"
