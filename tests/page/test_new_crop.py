"""A new user, in the page alone: label ten tiles, train, promote, count a field, open the report."""

import re

import pytest
from playwright.sync_api import expect

STEPS = 60


def test_from_no_model_to_a_fields_report(visit, server, field, mosaic_and_blocks, click_on):
    teach = visit("teach")
    page, tally = teach.page, teach.locator(".tally")
    page.on("dialog", lambda dialog: dialog.accept())
    teach.get_by_label("Crop to correct, or a new name").fill("my-crop")
    teach.get_by_role("button", name="Open").click()
    teach.locator("[name=size]").select_option("256")
    teach.locator("input[type=file]").set_input_files(mosaic_and_blocks[0])

    for saved in range(1, 11):
        expect(tally).to_contain_text("0 plants new")
        top, left = map(int, re.search(r"_y(\d+)_x(\d+)", tally.inner_text()).groups())
        size = [float(teach.locator(".viewer image").get_attribute(side)) for side in ("width", "height")]
        points = field.points - (left, top)
        points = points[((points > 0.5) & (points + 0.5 < size)).all(axis=1)]
        click_on(teach, points)
        expect(tally).to_contain_text(f"{len(points)} plant")
        teach.get_by_role("button", name="Save and next").click()
        expect(teach.locator("[data-labelled]")).to_contain_text(f"{saved} of")

    # Steps in place of the page's minutes, so that a busy machine learns as much as an idle one.
    def by_steps(route):
        route.continue_(post_data={"steps": STEPS} if route.request.method == "POST" else None)

    page.route("**/trainings", by_steps)
    teach.get_by_role("button", name="Train", exact=True).click()
    expect(teach.locator("[data-training] .badge")).to_have_text(re.compile("done|failed"), timeout=600_000)
    expect(teach.locator("[data-training]")).to_contain_text("done", timeout=1)
    expect(teach.locator("[data-comparison]")).to_contain_text("New: 1")
    teach.get_by_role("button", name="Promote").click()
    expect(teach.locator(".versions")).to_have_text("Version 1serving")
    expect(tally).to_contain_text("found by version 1")

    page.get_by_role("link", name="Field").click()
    view = page.locator("#field")
    view.locator("input[type=file]").set_input_files(mosaic_and_blocks)
    view.locator("[name=model]").select_option("my-crop")
    view.get_by_role("button", name="Count the field").click()
    job = view.locator(".job", has_text="my-crop")
    total = job.locator(".figure > span").inner_text()
    (listed,) = (job for job in server.http.get("/v1/fields").json() if job["model"] == "my-crop")
    result = server.http.get(f"/v1/fields/{listed['id']}").json()["result"]
    assert total == f"{result['count']:,.0f}"
    # Seconds of training are enough to find the plants; the density's sum takes minutes to settle.
    assert result["located"] == pytest.approx(len(field.points), rel=0.05)
    assert result["count"] == pytest.approx(len(field.points), rel=0.25)
    with page.expect_popup() as report:
        job.get_by_role("button", name="Open the report").click()
    for text in total, *field.counts:
        expect(report.value.locator("body")).to_contain_text(text)
