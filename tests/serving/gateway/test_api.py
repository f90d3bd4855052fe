"""The public port of a real server, with the bundled models."""

import csv
import json
import shutil
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cropglass.store import ModelStore
from cropglass_client.diagnosis_schemas import Diagnosis
from cropglass_client.schemas import CountResult

COUNT = "/v1/count/maize?force=true"


def test_a_count_has_a_density_map_that_sums_to_it(server, picture):
    result = CountResult.model_validate(server.http.post(COUNT, content=picture(300, 200)).json())
    assert (result.model, result.version, result.width, result.height) == ("maize", 3000, 300, 200)
    assert np.sum(result.density.to_list()) == pytest.approx(result.count, abs=0.01)


def test_options_reach_the_worker(server, picture):
    assert server.http.post(COUNT + "&density=false", content=picture()).json()["density"] is None
    reply = server.http.post("/v1/diagnose", params={"crop": "pi\u00f1a\r\nx: y"}, content=picture())
    assert reply.status_code == 422
    assert "pi\u00f1a" in reply.json()["detail"]


@pytest.mark.parametrize("path", ["/v1/diagnose", "/v1/diagnose/leaves"])
def test_a_diagnosis_is_in_the_callers_pixels(server, picture, path):
    result = Diagnosis.model_validate(server.http.post(path, content=picture(1600, 1200)).json())
    assert (result.model, result.width, result.height) == ("leaves", 1600, 1200)
    assert result.status in ("no_plant", "poor_photo", "uncertain")


def test_maize_is_counted_accurately_over_http(server, data):
    with (data / "maize" / "test.csv").open() as file:
        truth = Counter(row["image"] for row in csv.DictReader(file))
    files = [("files", (data / "maize" / name).read_bytes()) for name in truth]
    results = server.http.post("/v1/count/maize?density=false", files=files).json()
    errors = [abs(result["count"] - plants) for result, plants in zip(results, truth.values(), strict=True)]
    assert len(errors) == 24
    assert np.mean(errors) <= 3.2


def test_real_leaves_get_boxes_with_sentences_and_a_caption(server, data):
    files = [("files", path.read_bytes()) for path in sorted((data / "plantdoc" / "val").glob("*.jpg"))[:5]]
    results = [
        Diagnosis.model_validate(item) for item in server.http.post("/v1/diagnose", files=files).json()
    ]
    certain = [(result, region) for result in results for region in result.regions if region.certain]
    assert certain
    for result, region in certain:
        assert region.crop in region.sentence.lower()
        assert result.caption.endswith(".")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("flags", [("--data-binary", "@a.jpg"), ("-T", "a.jpg"), ("-F", "a=@a.jpg")])
def test_plain_curl(server, picture, tmp_path, flags):
    (tmp_path / "a.jpg").write_bytes(picture())
    command = ["curl", "-sf", "--noproxy", "*", "--oauth2-bearer", server.key, *flags, server.url + COUNT]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed) == server.http.post(COUNT, content=picture()).json()


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("stated", ["application/json", "text/plain", "image/jpeg"])
def test_the_bytes_decide_the_format(server, picture, kind, stated):
    reply = server.http.post(COUNT, content=picture(70, 50, kind), headers={"content-type": stated})
    assert (reply.json()["width"], reply.json()["height"]) == (70, 50)


def test_several_images_give_a_list_in_order_with_a_problem_for_each_bad_one(server, picture):
    bodies = [picture(40 + index) for index in range(20)]
    bodies[3], bodies[7], bodies[19] = b"not an image", b"", bodies[19][:-200]
    reply = server.http.post(COUNT, files=[("same-name", body) for body in bodies])
    expected = [40 + index for index in range(20)]
    expected[3], expected[7], expected[19] = 415, 422, 422
    assert reply.status_code == 200
    assert [item.get("width") or item["status"] for item in reply.json()] == expected


def test_concurrent_requests_each_get_their_own_answer(server, picture, metric):
    def post(width):
        reply = server.http.post(COUNT, content=picture(width) if width % 4 else b"junk")
        return reply.json().get("width", reply.status_code)

    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(post, range(32, 96)))
    assert answers == [width if width % 4 else 415 for width in range(32, 96)]
    images, batches = (
        metric(server.http, f"cropglass_batch_size_{s}", pool="counter") for s in ("sum", "count")
    )
    assert images > batches


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (COUNT, b"", 422, "empty"),
        (COUNT, b"%PDF-1.7 and so on", 415, "not a JPEG"),
        (COUNT + "&gsd_cm=-1", b"x", 422, "gsd_cm"),
        (COUNT + "&gsd_cm=nan", b"x", 422, "gsd_cm"),
        (COUNT + "&gsd=2", b"x", 422, "gsd"),
        (COUNT + "&force=false", b"x", 422, "two values"),
        ("/v1/count/wheat", b"x", 404, "wheat"),
        ("/v1/count/leaves", b"x", 404, "is a diagnoser"),
        ("/v1/diagnose/maize", b"x", 404, "is a counter"),
        ("/v1/count", b"x", 404, "/v1/count"),
    ],
)
def test_a_problem_names_its_cause_and_a_remedy(server, path, body, status, cause):
    reply = server.http.post(path, content=body)
    problem = reply.json()
    assert reply.status_code == problem["status"] == status
    assert reply.headers["content-type"] == "application/problem+json"
    assert cause in problem["detail"]
    assert problem["remedy"]
    assert problem["request_id"] == reply.headers["x-request-id"]


def test_large_bodies_give_the_same_answers_as_small_ones(server, picture):
    def post(image):
        return server.http.post(COUNT, content=image).json()

    small = [picture(40 + index) for index in range(12)]
    large = [image + bytes(index << 20) for index, image in enumerate(small)]
    with ThreadPoolExecutor(6) as threads:
        for expected, found in zip(map(post, small), threads.map(post, large), strict=True):
            assert found["width"] == expected["width"]
            assert found["count"] == pytest.approx(expected["count"], abs=0.01)


def test_logs_are_json_with_request_ids_and_without_keys(server, picture, eventually):
    reply = server.http.post(COUNT, content=picture(), headers={"x-request-id": "farm-42"})
    server.http.get("/v1/models", params={"key": server.key}, headers={"x-request-id": "farm-43"})
    assert reply.headers["x-request-id"] == "farm-42"
    eventually(lambda: "farm-43" in server.running.log.read_text())
    text = server.running.log.read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    (entry,) = (entry for entry in entries if entry.get("request_id") == "farm-42")
    assert (entry["method"], entry["path"], entry["status"]) == ("POST", "/v1/count/maize", 200)
    assert server.key not in text
    assert server.admin_key not in text


def test_metrics_are_summed_over_gateway_and_workers(server, picture, metric):
    def scrape():
        return np.array(
            [
                metric(server.http, "cropglass_requests_total", model="leaves", status="200"),
                metric(server.http, "cropglass_requests_total", model="leaves", status="415"),
                metric(server.http, "cropglass_images_total", model="leaves", status="200"),
                metric(server.http, "cropglass_diagnoses_total", model="leaves"),
                metric(server.http, "cropglass_batch_size_sum", pool="diagnoser"),
                metric(server.http, "cropglass_stage_seconds_count", pool="diagnoser", stage="total"),
                metric(server.http, "cropglass_queue_depth"),
            ]
        )

    before = scrape()
    server.http.post("/v1/diagnose", files=[("a", picture()), ("b", picture())])
    server.http.post("/v1/diagnose", content=b"junk")
    assert (scrape() - before).tolist() == [1, 1, 2, 2, 3, 2, 0]
    for stage in "upload", "queue", "backend", "decode", "infer", "encode":
        assert metric(server.http, "cropglass_stage_seconds_sum", pool="diagnoser", stage=stage) > 0


def test_promotion_and_rollback_lose_no_request(server, picture, eventually):
    store = ModelStore(server.home)
    maize = store.get("maize")
    for promote in True, False:
        store.add(maize.card.model_copy(update={"name": "swapped"}), maize.weights, promote=promote)
    replies, stop = [], threading.Event()

    def post():
        return server.http.post("/v1/count/swapped?force=true", content=picture())

    def keep_posting():
        while not stop.is_set():
            replies.append(post())

    def version_under_load():
        version, seen = post().json()["version"], len(replies)
        eventually(lambda: len(replies) > seen + 12)
        return version

    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(keep_posting) for _ in range(4)]
        try:
            assert version_under_load() == 1
            store.promote("swapped", 2)
            assert version_under_load() == 2
            assert server.http.get("/v1/models/swapped").json()["version"] == 2
            store.rollback("swapped")
            assert version_under_load() == 1
        finally:
            stop.set()
    assert [client.exception() for client in clients] == [None] * 4
    assert {reply.status_code for reply in replies} == {200}
    assert {reply.json()["version"] for reply in replies} == {1, 2}


def test_a_promoted_model_that_cannot_load_fails_alone(server, picture, tmp_path):
    store = ModelStore(server.home)
    (tmp_path / "weights").write_bytes(b"damaged")
    store.add(
        store.get("maize").card.model_copy(update={"name": "damaged"}), tmp_path / "weights", promote=True
    )
    try:
        reply = server.http.post("/v1/count/damaged", content=picture())
    finally:
        shutil.rmtree(store.root / "damaged")
    assert reply.status_code == 500
    assert "of damaged cannot load" in reply.json()["detail"]
    assert server.http.post(COUNT, content=picture()).status_code == 200
