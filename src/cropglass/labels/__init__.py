"""Labels as people have them, recognised without flags. docs/labels.md describes each format."""

from cropglass.labels.dataset import Dataset, LabelledBox, Sample, Split
from cropglass.labels.digest import digest
from cropglass.labels.discovery import read_dataset

__all__ = ["Dataset", "LabelledBox", "Sample", "Split", "digest", "read_dataset"]
