import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("CROPGLASS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are absent: point CROPGLASS_TEST_DATA at them")
    return DATA


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty CROPGLASS_HOME for each test."""
    monkeypatch.setenv("CROPGLASS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
