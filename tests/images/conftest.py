from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image


@pytest.fixture(scope="session")
def scene():
    """A smooth 96 x 64 RGB image that no flip or turn maps to itself."""
    y, x = np.mgrid[:64, :96]
    blob = 200 * np.exp(-((x - 20) ** 2 + (y - 16) ** 2) / 300)
    return Image.fromarray(np.dstack([x * 2.6, y * 3.9, 40 + blob]).astype(np.uint8))


@pytest.fixture(scope="session")
def saved():
    """Give the bytes that Pillow writes for an image."""

    def save(image, kind, **options):
        file = BytesIO()
        if kind == "HEIF":
            pytest.importorskip("pillow_heif").register_heif_opener()
        image.copy().save(file, kind, **options)
        return file.getvalue()

    return save


@pytest.fixture(scope="session")
def distance():
    """Give the mean difference in levels between a picture's colours and an image's."""

    def measure(picture, image):
        found = picture.pixels[:3].permute(1, 2, 0).cpu().numpy()
        return np.abs(found.astype(int) - np.asarray(image.convert("RGB"))).mean()

    return measure


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)
