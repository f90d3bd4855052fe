from pathlib import Path

import pytest

from cropglass.diagnosis.conditions import describe_labels
from cropglass.labels.dataset import LabelledBox, Sample


def described(*labels, masked=False):
    boxes = tuple(LabelledBox((0, 0, 1, 1), label) for label in labels)
    return describe_labels(
        [Sample(Path("a.jpg"), boxes=boxes, lesion_mask=Path("m.png") if masked else None)]
    )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Rice___Brown_spot", "rice healthy"], [("rice", "brown spot"), ("rice", "healthy")]),
        (["bell pepper leaf spot"], [("bell pepper", "leaf spot")]),
        (["brown spot", "healthy"], [("plant", "brown spot"), ("plant", "healthy")]),
    ],
)
def test_crops_are_read_from_labels(labels, expected):
    assert [(each.crop, each.condition) for each in described(*labels)] == expected


def test_extent_needs_masks_and_confidence_needs_examples():
    blast, healthy, smut = described(*["rice blast", "rice healthy"] * 10, "rice smut", masked=True)
    assert [each.has_extent for each in (blast, healthy, smut)] == [True, False, False]
    assert [each.rare for each in (blast, healthy, smut)] == [False, False, True]
