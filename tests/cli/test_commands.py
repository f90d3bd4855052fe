"""count, diagnose, evaluate and models, in this process and through a real server."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from PIL import Image
from typer.testing import CliRunner

from cropglass.cli import app
from cropglass.simulation.field import SimulatedField
from cropglass.store import ModelStore
from cropglass_client import CountResult, Diagnosis


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Simulated tiles, with the true position of every flower."""
    folder = tmp_path_factory.mktemp("drawn")
    run("simulate", folder, "--tiles", 10)
    return folder


@pytest.fixture(params=["local", "server"])
def where(request, monkeypatch):
    """The options that choose where a command runs."""
    if request.param == "local":
        return []
    server = request.getfixturevalue("server")
    monkeypatch.setenv("CROPGLASS_API_KEY", server.key)
    return ["--server", server.url]


def test_a_folder_is_counted_in_order_past_a_bad_file(drawn, where, tmp_path):
    tiles = shutil.copytree(drawn / "train", tmp_path / "tiles")
    names = sorted(tile.name for tile in tiles.iterdir())
    (tiles / names[1]).write_text("not an image")
    truth = [row.split(",") for row in (drawn / "train.csv").read_text().splitlines()]

    result = run("count", tiles, "--model=pineapple-sim", "--json", "--out", tiles, *where, status=1)

    lines = objects(result)
    assert [line["input"] for line in lines] == [str(tiles / name) for name in names]
    assert lines.pop(1)["status"] == 415
    assert f"{names.pop(1)}: This is not a JPEG" in result.stderr
    for name, line in zip(names, lines, strict=True):
        counted = CountResult(**line)
        flowers = sum(image.endswith(name) and x != "" for image, x, _ in truth)
        assert len(counted.peaks) == pytest.approx(flowers, rel=0.05, abs=3)
        assert sum(map(sum, counted.density.to_list())) == pytest.approx(counted.count, abs=0.1)
    assert len(list(tiles.glob("*.overlay.jpg"))) == len(names)


def test_words_give_each_count_and_the_total(drawn):
    tiles = sorted((drawn / "train").iterdir())[:2]
    counts = [line["count"] for line in objects(run("count", *tiles, "--model=pineapple-sim", "--json"))]
    words = run("count", *tiles, "--model=pineapple-sim", "--no-overlap").stdout
    assert f"{tiles[0]}: {counts[0]:,.1f} plants" in words
    assert words.endswith(f"Total: {sum(counts):,.1f} plants in 2 files\n")


def test_a_mosaic_gives_its_files(where, tmp_path):
    mosaic, blocks = SimulatedField(5000).write(tmp_path)
    out = tmp_path / "out"
    (field,) = objects(
        run("count", mosaic, "--model=pineapple-sim", "--blocks", blocks, "--out", out, "--json", *where)
    )
    assert field["count"] > 1000
    assert sum(block["count"] or 0 for block in field["blocks"]) + field["outside"] == pytest.approx(
        field["count"], abs=1
    )
    assert {"alerts.geojson", "blocks.csv", "density.tif", "plants.gpkg", "report.html"} <= {
        file.name for file in out.iterdir()
    }


def test_a_photo_gets_its_sentences_and_an_overlay(data, where, tmp_path):
    photo = data / "plantdoc" / "test" / "0001.jpg"
    diagnosis = Diagnosis(**objects(run("diagnose", photo, "--json", "--out", tmp_path, *where))[0])
    assert diagnosis.regions
    assert Image.open(tmp_path / "0001.overlay.jpg").width == diagnosis.width
    words = run("diagnose", photo, *where).stdout
    assert all(text in words for text in [diagnosis.caption, *(leaf.sentence for leaf in diagnosis.regions)])


@pytest.mark.parametrize("where", ["server"], indirect=True)
def test_each_of_several_photos_is_told_how_urgent_it_is(data, where):
    photos = [data / "plantdoc" / "test" / name for name in ("0001.jpg", "0002.jpg")]
    words = run("diagnose", *photos, *where).stdout
    answers = objects(run("diagnose", *photos, "--json", *where))
    urgent = [
        step["text"] for answer in answers for step in answer["next_steps"] if step["kind"] == "urgency"
    ]
    assert len(urgent) == 2
    assert [line[4:] for line in words.splitlines() if line.startswith("  - ")] == urgent
    assert words.endswith("diagnose it alone, or add --json.\n")


def test_evaluate_prints_the_figures_of_the_models_kind(drawn):
    (scores,) = objects(run("evaluate", "pineapple-sim", drawn, "--json"))
    assert scores["model"] == "pineapple-sim"
    assert scores["mae"] <= scores["rmse"] and scores["mapd"] < 5
    assert min(scores["precision"], scores["recall"]) > 0.9


def test_versions_are_listed_promoted_and_rolled_back(home):
    def maize():
        return {
            c["version"]: c["promoted"]
            for c in objects(run("models", "list", "--json"))
            if c["name"] == "maize"
        }

    store = ModelStore(home)
    store.add(store.get("maize").card, store.get("maize").weights, promote=False)
    assert maize() == {3000: True, 3001: False}
    assert run("models", "promote", "maize").stdout == "maize now serves version 3001.\n"
    assert maize() == {3000: False, 3001: True}
    run("models", "rollback", "maize")
    assert maize() == {3000: True, 3001: False}


def test_an_archive_is_named_after_its_model(tmp_path):
    run("models", "archive", "maize", "--out", tmp_path / "store")
    with zipfile.ZipFile(tmp_path / "store" / "maize.mar") as archive:
        assert json.loads(archive.read("MAR-INF/MANIFEST.json"))["model"]["modelName"] == "maize"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("count a.jpg --model maiz", "There is no model 'maiz'. Choose from: leaves, maize"),
        ("count a.jpg --model leaves", "leaves is a diagnoser"),
        ("count a.jpg --model maize --gsd-cm 0", "gsd_cm: Input should be greater than 0"),
        ("count a.jpg --model maize", "a.jpg: No such file or directory. Check the path"),
        ("count . --model maize", "holds no images"),
        ("diagnose a.jpg --model maize", "maize is a counter"),
        ("models promote maize 9", "maize has no version 9"),
        ("models rollback maize", "no earlier promotion"),
        ("models archive maize --out /dev/null/a", "Not a directory"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(command, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = run(*command.split(), status=1).stderr.splitlines()
    assert line.startswith("Error: ") and cause in line


def test_a_refusal_spells_its_remedy_as_a_flag(drawn):
    tile = min((drawn / "train").iterdir())
    refusal = run("count", tile, "--model", "pineapple-sim", "--gsd-cm", 90, status=1).stderr
    assert "use --force to count anyway" in refusal


def test_a_server_that_wants_a_key_says_so(drawn, server):
    result = run("count", drawn / "train", "--model=pineapple-sim", "--server", server.url, status=1)
    (line,) = result.stderr.splitlines()
    assert "CROPGLASS_API_KEY" in line


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cropglass", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"httpx", "numpy", "pydantic", "rich", "torch"}
