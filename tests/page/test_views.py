"""The page in Chromium, against the real server."""

import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from cropglass.labels.store import LabelStore

MARKUP = "<img src=x onerror=alert(1)>"


def drop(section, *files):
    section.locator(".drop input").set_input_files(files)


def marks(section):
    path = section.locator(".marks .core").get_attribute("d")
    return np.array(re.findall(r"M(\S+) (\S+?)h0", path), float).reshape(-1, 2)


def count(section, file):
    section.locator("[name=model]").select_option("pineapple-sim")
    drop(section, file)
    expect(section.locator(".figure")).to_be_visible()


def fits_the_screen(section):
    width = section.page.evaluate("document.documentElement.scrollWidth")
    return width == section.page.viewport_size["width"]


def test_a_count_shows_the_servers_figures_and_follows_the_sliders(visit, server, tile):
    def counted(**options):
        return server.http.post("/v1/count/pineapple-sim", content=tile.read_bytes(), params=options).json()

    view, result = visit("count"), counted()
    count(view, tile)
    expect(view.locator(".figure")).to_have_text(f"{result['count']:.0f} plants")
    expect(view.locator(".result")).to_contain_text("{:.0f} to {:.0f}".format(*result["interval"]))
    expect(view.locator(".result")).to_contain_text("simulated imagery")
    assert marks(view) == pytest.approx(np.array(result["peaks"])[:, :2], abs=0.05)

    view.locator("[name=peak_distance]").fill("40")
    fewer = len(counted(peak_distance=40)["peaks"])
    assert 0 < fewer < len(result["peaks"]) / 2
    expect(view.locator(".result")).to_contain_text(f"Peaks{fewer} (")
    with view.page.expect_request(re.compile(r"peak_distance=40&peak_threshold=0\.9")):
        view.locator("[name=peak_threshold]").fill("0.9")
    expect(view.locator(".density")).to_be_visible()
    view.get_by_label("Density").uncheck()
    expect(view.locator(".density")).to_have_count(0)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_an_image_is_shown_the_way_up_that_it_was_counted(visit, tile, suffix):
    upright, exif = Image.open(tile), Image.Exif()
    exif[0x0112] = 6
    turned = tile.with_name("turned" + suffix)
    upright.transpose(Image.Transpose.ROTATE_90).save(turned, exif=exif)
    view = visit("count")
    count(view, turned)
    for layer in "Density", "Peaks":
        view.get_by_label(layer).uncheck()
    view.locator(".viewer image").screenshot(path=tile.with_name("shown.png"))
    shown = Image.open(tile.with_name("shown.png"))
    brightness = [np.ravel(image.convert("L").resize((80, 64))) for image in (upright, shown)]
    assert np.corrcoef(brightness)[0, 1] > 0.8


def test_no_crop_is_assumed_and_a_refusal_names_its_cause(visit, tmp_path):
    (tmp_path / "notes.jpg").write_text(MARKUP)
    view = visit("count")
    drop(view, tmp_path / "notes.jpg")
    expect(view.get_by_role("alert")).to_have_text("Choose the crop to count in notes.jpg.")
    view.locator("[name=model]").select_option("maize")
    expect(view.get_by_role("alert")).to_contain_text("not a JPEG, PNG, WebP, TIFF or HEIC image")
    expect(view.get_by_role("alert")).to_contain_text("<img src=")
    expect(view.locator(".result")).to_be_hidden()


def test_a_diagnosis_on_a_phone_shows_each_box_and_sentence(visit, server, data):
    for photo in sorted((data / "plantdoc").rglob("*.jpg"))[:10]:
        if (result := server.http.post("/v1/diagnose", content=photo.read_bytes()).json())["regions"]:
            break
    assert result["regions"]
    view = visit("diagnose", key=server.key, phone=True)
    drop(view, photo)
    expect(view.locator(".caption")).to_have_text(result["caption"])
    expect(view.locator(".leaves li > p:first-of-type")).to_have_text(
        [r["sentence"] for r in result["regions"]]
    )
    boxes = view.locator(".leaf rect:not(.spot)").all()
    corners = np.array([[box.get_attribute(axis) for axis in "xy"] for box in boxes], float)
    assert corners == pytest.approx(np.array([region["box"][:2] for region in result["regions"]]), abs=0.5)
    assert fits_the_screen(view)


def test_a_photo_of_nothing_gets_the_reason_and_no_box(visit, server, tmp_path):
    Image.new("RGB", (400, 300)).save(photo := tmp_path / "dark.png")
    result = server.http.post("/v1/diagnose", content=photo.read_bytes()).json()
    view = visit("diagnose")
    drop(view, photo)
    expect(view.locator(".badge")).to_have_text("poor photo")
    expect(view.locator(".result")).to_contain_text(result["reason"])
    expect(view.locator(".leaf")).to_have_count(0)


def test_the_page_asks_for_a_key_and_teaching_for_an_admin_key(visit, server):
    view = visit("count", key=None)
    page, dialog = view.page, view.page.get_by_role("dialog")

    def answer(question, key):
        expect(dialog).to_contain_text(question)
        dialog.get_by_label("API key").fill(key)
        dialog.get_by_role("button", name="Use this key").click()

    answer("This server needs a key", "wrong")
    answer("does not know that key", f" {server.key} ")
    expect(view.locator("option[value=maize]")).to_be_attached()
    page.goto(f"{server.url}/#teach/keyed")
    answer("need an admin key", server.admin_key)
    expect(page.get_by_text("No version is trained yet.")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_points_are_added_removed_undone_and_saved_by_touch(visit, server, tile, click_on):
    view = visit("teach/touched", phone=True)
    expect(view.locator(".drop")).to_be_visible()
    drop(view, tile)
    tap = view.page.touchscreen.tap
    expect(view.locator(".tally")).to_have_text("0 plants new · tile")
    click_on(view, [(40, 50), (200, 60), (100, 150), (202, 61), (41, 49)], tap)
    expect(view.locator(".tally")).to_contain_text("1 plant not saved")
    view.get_by_role("button", name="Undo").click()
    view.get_by_role("button", name="Zoom in").click()
    click_on(view, [(160, 128)], tap)
    view.get_by_role("button", name="Save and next").click()
    expect(view.locator(".tally")).to_contain_text("3 plants saved")
    (label,) = LabelStore(server.home, "touched").list()
    assert np.array(label.points) == pytest.approx(np.array([(40, 50), (100, 150), (160, 128)]), abs=1.5)
    assert fits_the_screen(view)


def test_dragging_pans_and_marks_nothing_and_a_bare_tile_is_saved_only_on_purpose(visit, server, tile):
    view = visit("teach/dragged")
    expect(view.locator(".drop")).to_be_visible()
    drop(view, tile)
    view.get_by_role("button", name="Zoom in").click()
    canvas, mouse = view.locator(".viewer > svg"), view.page.mouse
    before, box = canvas.get_attribute("viewBox"), canvas.bounding_box()
    mouse.move(box["x"] + 400, box["y"] + 300)
    mouse.down()
    mouse.move(box["x"] + 340, box["y"] + 300, steps=3)
    mouse.up()
    assert float(canvas.get_attribute("viewBox").split()[0]) > float(before.split()[0])
    assert not len(marks(view))

    questions = []
    view.page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    view.get_by_role("button", name="Save and next").click()
    assert questions == ["Save this tile as showing no plants?"]
    assert LabelStore(server.home, "dragged").list() == []


def test_a_fields_name_stays_text_and_its_files_download(visit, server, field, mosaic_and_blocks):
    view = visit("field", key=server.key, phone=True)
    view.locator("[name=model]").select_option("pineapple-sim")
    drop(
        view, {"name": MARKUP + ".TIF", "mimeType": "image/tiff", "buffer": mosaic_and_blocks[0].read_bytes()}
    )
    drop(view, mosaic_and_blocks[1])
    view.get_by_role("button", name="Count the field").click()
    job = view.locator(".job", has_text=MARKUP)
    with view.page.expect_download() as download:
        job.get_by_role("button", name="blocks.csv").click()
    assert download.value.path().read_text().count("\n") == 1 + len(field.blocks)
    assert fits_the_screen(view)
    view.page.once("dialog", lambda dialog: dialog.accept())
    job.get_by_role("button", name="Delete").click()
    expect(job).to_have_count(0)
    assert not any(MARKUP in listed["name"] for listed in server.http.get("/v1/fields").json())
