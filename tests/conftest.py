import os
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import settings

from cropglass.serving.local import local_server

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


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The one real server that end-to-end tests share. Leave it ready, and give your models unique names."""
    home, key, admin_key = tmp_path_factory.mktemp("server"), "farm-key-for-tests", "admin-key-for-tests"
    env = {
        "CROPGLASS_HOME": str(home),
        "CROPGLASS_API_KEYS": key,
        "CROPGLASS_ADMIN_KEYS": admin_key,
        "CROPGLASS_SIMULATED": "true",
    }
    with local_server(env) as running, _client(running, key) as http, _client(running, admin_key) as admin:
        yield SimpleNamespace(
            url=running.url, key=key, admin_key=admin_key, home=home, http=http, admin=admin, running=running
        )


def _client(server, key):
    headers = {"authorization": f"Bearer {key}"}
    return httpx.Client(base_url=server.url, headers=headers, timeout=120, trust_env=False)
