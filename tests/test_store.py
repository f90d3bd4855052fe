import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cropglass.atomic import replacing
from cropglass.errors import Conflict, CropglassError, InvalidInput, NotFound
from cropglass.settings import Settings
from cropglass.store import BUNDLED, ModelStore
from cropglass_client.schemas import Card

WEIGHTS = Path(__file__)  # The store copies weights and never opens them.


@pytest.fixture
def store(home):
    return ModelStore(home)


def add(store, name="leek", *, kind="counter", promote=True):
    return store.add(Card(name=name, kind=kind), WEIGHTS, promote)


def test_reading_creates_nothing(store, home):
    assert {"leaves", "maize", "oil-palm", "trees"} <= {model.card.name for model in store.list()}
    assert not home.exists()


def test_a_bundled_model_is_version_one_and_can_be_returned_to(store):
    assert add(store, "maize").card.version == 2
    assert store.get("maize").weights.read_bytes() == WEIGHTS.read_bytes()
    assert store.rollback("maize").folder == BUNDLED / "maize"
    assert [model.card.version for model in store.versions("maize")] == [1, 2]


def test_an_unpromoted_model_is_not_served(store):
    add(store, promote=False)
    assert "leek" in store.names()
    assert "leek" not in [model.card.name for model in store.list()]
    with pytest.raises(NotFound, match="models promote leek 1"):
        store.get("leek")


@settings(max_examples=15)
@given(st.lists(st.sampled_from([1, 2, 3, "rollback"]), max_size=8))
def test_promotions_form_a_stack_that_another_replica_sees(moves):
    with tempfile.TemporaryDirectory() as home:
        store, replica = ModelStore(home), ModelStore(home)
        for promote in (True, False, False):
            add(store, promote=promote)
        stack = [1]
        for move in moves:
            if move != "rollback":
                store.promote("leek", move)
                stack += [move] * (move != stack[-1])
            elif len(stack) > 1:
                store.rollback("leek")
                stack.pop()
            else:
                with pytest.raises(Conflict):
                    store.rollback("leek")
            assert replica.get("leek").card.version == stack[-1]


def test_writers_at_once_get_their_own_versions_and_readers_never_fail(store, home):
    add(store)
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(add, ModelStore(home)) for _ in range(8)]
        while not all(write.done() for write in writes):
            assert store.get("leek").weights.read_bytes() == WEIGHTS.read_bytes()
    assert sorted(write.result().card.version for write in writes) == list(range(2, 10))


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", "a\\b", "A", "-a", "a\n", "a\0", "a" * 65])
def test_a_name_cannot_leave_its_folder(store, home, name):
    with pytest.raises(InvalidInput):
        add(store, name)
    for use in (store.get, store.rollback, lambda name: store.promote(name, 1)):
        with pytest.raises(NotFound, match="maize"):
            use(name)
    assert not home.exists()


def test_a_name_keeps_its_kind(store):
    with pytest.raises(Conflict, match="maize is a counter"):
        add(store, "maize", kind="diagnoser")


def test_a_failed_add_leaves_no_version(store, tmp_path):
    with pytest.raises(FileNotFoundError):
        store.add(Card(name="leek", kind="counter"), tmp_path / "absent", promote=True)
    assert "leek" not in store.names()
    assert add(store).card.version == 1


def test_a_model_deleted_and_trained_again_is_read_afresh(store):
    shutil.rmtree(add(store).folder.parent)
    assert add(store, kind="diagnoser").card.kind == "diagnoser"


def test_a_card_from_a_newer_release_is_refused(store):
    card = add(store).folder / "card.json"
    card.write_text(Card(name="leek", kind="counter", format=2).model_dump_json())
    with pytest.raises(CropglassError, match="newer Cropglass"):
        store.get("leek")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "blocks.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_home_means_the_same_folder_from_any_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROPGLASS_HOME", "state")
    assert Settings().home == tmp_path / "state"
    monkeypatch.setenv("CROPGLASS_HOME", "")
    assert Settings().home == Path.home() / ".cropglass"
