import dataclasses
import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import rankthree as r3
from rankthree import synthetic
from rankthree.io.write import Output
from tests.shots import bodies

HOSTILE = "</script><script>window.ran=1</script><b>$a$</b>&amp;"
POINT_PIXELS = """() => {
    const found = new Map(), width = scene.canvas.width;
    scene.owners.forEach((point, at) => point < 0 || found.set(point, [at % width, Math.floor(at / width)]));
    return [...found].map(([point, pixel]) => [point, ...pixel]);
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("install chromium, or set CHROMIUM to a browser's path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request))

    def show(*models, name="model"):
        Output(tmp_path / f"{name}.html").write(list(models), None, None)
        page.goto((tmp_path / f"{name}.html").as_uri())
        return page

    yield show
    assert faults == []


def drawn(page):
    """Each visible point's number, and its pixel on the canvas."""
    page.wait_for_function("!isDue")
    found = np.array(sorted(page.evaluate(POINT_PIXELS)))
    return found[:, 0], found[:, 1:]


def model_with_a_bad_track(points=60, **options):
    xy = synthetic.scene(20, points).xy
    xy[10:, 0] += 30
    return r3.factorize(r3.Tracks.from_array(xy, track_ids=[HOSTILE, *map(str, range(1, points))]), **options)


@pytest.mark.parametrize("camera", ["scaled", "affine"])
def test_the_page_works_offline_and_shows_labels_as_text(camera, show):
    page = show(model_with_a_bad_track(camera=camera), name="<i>&lt$title")
    assert page.title() == page.text_content("h1") == "<i>&lt$title"
    assert page.locator("td").all_text_contents()[:2] == [HOSTILE, "a poor fit"]
    assert page.evaluate("window.ran") is None
    before = drawn(page)[1]
    page.check("#mirror")
    assert len(before) > 55 < len(drawn(page)[1])
    assert not np.array_equal(before, drawn(page)[1])


def test_the_slider_looks_through_a_camera_and_names_frames_that_were_not_placed(show):
    shot = synthetic.shot("walk", 100, 60)
    rows = shot.frame != 50
    xy = np.where(rows[:, None], shot.xy, np.nan)
    model = r3.factorize(r3.Tracks.from_observations(shot.frame, shot.track, xy, size=shot.size))
    page = show(model)
    page.check("#through")
    page.fill("#frame", "70")
    points, pixels = drawn(page)
    expected = np.column_stack([model.project()[70, model.used][points], np.ones(len(points))])
    assert np.median(np.abs(expected @ np.linalg.lstsq(expected, pixels)[0] - pixels)) < 1
    page.fill("#frame", "50")
    page.wait_for_function("byId('frame-name').value == 'frame 50, not placed'")
    assert page.locator("#residuals .gap").count() == page.locator(".worst").count() == 1
    page.click("#worst")
    assert page.input_value("#frame") == str(np.nanargmax(model.frame_rms))


def test_strays_do_not_move_the_pivot_and_a_sideways_drag_does_not_tip(show):
    model = r3.factorize(synthetic.scene().xy)
    model.points[:5] += 1e5
    page = show(model)
    box, pitch = page.locator("#scene").bounding_box(), page.evaluate("scene.turntable.pitch")
    for _ in range(3):
        page.mouse.move(300, 300)
        page.mouse.down()
        page.mouse.move(500, 300, steps=3)
        page.mouse.up()
        points, pixels = drawn(page)
        assert len(points) > 180
        assert np.abs(np.median(pixels, axis=0) - [box["width"] / 2, box["height"] / 2]).max() < 30
    assert page.evaluate("scene.turntable.pitch") == pitch


def test_every_body_a_narrow_window_and_the_keyboard(show):
    models = r3.factorize_all(bodies((0.6, 0.4), 0)[0])
    page, reached = show(*models), set()
    page.set_viewport_size({"width": 400, "height": 700})
    for _ in range(12):
        page.keyboard.press("Tab")
        reached.add(page.evaluate("document.activeElement.id"))
    assert reached >= {"body", "reset", "scene", "frame", "through", "worst", "dropped"}
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    page.select_option("#body", index=1)
    before = drawn(page)[1]
    assert f"All {models[1].used.sum()} points" in page.text_content("#hint")
    page.press("#scene", "ArrowLeft")
    assert not np.array_equal(before, drawn(page)[1])


def test_a_hundred_thousand_points_and_two_thousand_frames(show, rng):
    model, count = r3.factorize(synthetic.shot("orbit", 2000, 30).tracks), 100_000
    rows = {"track_ids": np.arange(count), "track_status": np.zeros(count, np.int8), "track_rms": rng.random(count)}
    page = show(dataclasses.replace(model, points=rng.normal(0, 200, (count, 3)), **rows))
    page.fill("#frame", "1999")
    assert len(drawn(page)[0]) > 20_000
    assert "All 100,000 points are drawn" in page.text_content("#hint")


def test_the_figure_follows_the_camera_model():
    affine = model_with_a_bad_track(camera="affine").figure()
    assert {trace.name for trace in affine.data} == {"points", "residual", "dropped tracks"}
    pinhole = r3.factorize(synthetic.shot("orbit", 60, 100).tracks).figure()
    assert {"camera path", "rotation"} <= {trace.name for trace in pinhole.data}
    assert not pinhole.layout.updatemenus


def test_a_large_figure_starts_thinned_and_loses_no_point():
    first, rest = r3.factorize(synthetic.scene(5, 60_000, noise=0.1).xy).figure().data[:2]
    assert (len(first.x), len(rest.x), rest.visible) == (20_000, 40_000, "legendonly")
