import dataclasses
import os
import shutil

import cv2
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
    page, faults = browser.new_page(offline=True, has_touch=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request))

    def show(*models, name="model", tracks=None):
        Output(tmp_path / f"{name}.html").write(list(models), tracks, None)
        page.goto((tmp_path / f"{name}.html").as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def drawn(page):
    """Each visible point's number, and its pixel on the canvas."""
    page.wait_for_function("!isDue")
    found = np.array(sorted(page.evaluate(POINT_PIXELS)))
    return found[:, 0], found[:, 1:]


def errors_of_the_view(page, model, frame):
    """In the canvas's pixels, from `project` after the best affine map."""
    points, pixels = drawn(page)
    expected = np.column_stack([model.project()[frame, model.used][points], np.ones(len(points))])
    return np.abs(expected @ np.linalg.lstsq(expected, pixels)[0] - pixels)


def screenshot(page):
    drawn(page)
    return page.locator("#scene").screenshot()


def touch(page, *steps):
    """Each step has the places of all the fingers."""
    session = page.context.new_cdp_session(page)
    for kind, places in zip(["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"], [*steps, []], strict=True):
        fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(places)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    drawn(page)
    return page.evaluate("scene.turntable")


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
    assert np.median(errors_of_the_view(page, model, 70)) < 1
    page.fill("#frame", "50")
    page.wait_for_function("byId('frame-name').value == 'frame 50, not placed'")
    assert "Frame 50 was not placed" in page.text_content("#note")
    assert page.evaluate("scene.owners.every(point => point < 0)")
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


@pytest.mark.parametrize("through", [False, True])
def test_the_mirror_image_is_the_page_of_the_mirrored_model(through, show):
    model = r3.factorize(synthetic.scene().xy)
    page = show(model)
    page.check("#mirror")
    page.set_checked("#through", through)
    ticked = screenshot(page)
    show(model.mirrored(), name="other").set_checked("#through", through)
    assert screenshot(page) == ticked


@pytest.mark.parametrize(
    "lens",
    [
        {"distortion": (-0.1, 0)},
        {"distortion": (0.1, -0.05, 0.01, -0.02, 0.01)},
        {"distortion": (0.05, -0.02, 0.01, 0.003), "model": "fisheye"},
    ],
)
def test_a_camera_shows_points_through_its_lens_and_none_that_it_would_fold_back(lens, show):
    model = r3.factorize(synthetic.shot("walk", 100, 100, distortion=-0.1, aspect=1.2).tracks)
    model = dataclasses.replace(model, lens=dataclasses.replace(model.lens, **lens))
    outside = model.used.argmax()
    model.points[outside] = model.centers[60] + 500 * np.array([3.1, 0, 1]) @ model.rotations[60]
    page = show(model)
    page.check("#through")
    page.fill("#frame", "60")
    assert np.percentile(errors_of_the_view(page, model, 60), 90) < 1
    assert 0 not in drawn(page)[0]


@pytest.mark.parametrize("has_perspective", [False, True])
def test_an_object_that_crosses_a_picture_of_no_size_stays_in_view(has_perspective, show):
    if has_perspective:
        xy = synthetic.shot("orbit", 50, 200, life=np.inf, speed=2).tracks.to_array() - (600, 330)
        model = r3.factorize(xy, intrinsics=r3.Lens(center=(39.5, 29.5)))
    else:
        xy = synthetic.scene().xy + np.linspace(0, 3000, 50)[:, None, None] * (1, 0)
        model = r3.factorize(xy)
    page = show(model, tracks=r3.Tracks.from_array(xy) if has_perspective else None)
    page.check("#through")
    for frame in ("0", "25", "49"):
        page.fill("#frame", frame)
        assert len(drawn(page)[0]) > 150


def test_two_fingers_zoom_and_move_but_do_not_turn(show):
    page = show(r3.factorize(synthetic.scene().xy))
    start = page.evaluate("scene.turntable")
    pinched = touch(page, *([(400 - half, 300), (400 + half, 300)] for half in (50, 75, 100)))
    assert pinched["distance"] == pytest.approx(start["distance"] / 2, rel=0.02)
    moved = touch(page, *([(x, 300), (x + 200, 300)] for x in range(300, 401, 20)))
    assert moved["x"] - pinched["x"] > 0.1 * moved["distance"]
    assert (moved["distance"], moved["yaw"]) == (pytest.approx(pinched["distance"], rel=0.02), start["yaw"])
    assert touch(page, [(300, 300)], [(350, 300)], [(400, 300)])["yaw"] < start["yaw"] - 0.3


def test_small_wheel_events_add_up_to_a_notch(show):
    page, factors = show(r3.factorize(synthetic.scene().xy)), []
    for count, step in [(1, 100), (50, 2)]:
        before = page.evaluate("scene.turntable.distance")
        for _ in range(count):
            page.dispatch_event("#scene", "wheel", {"deltaY": step})
        factors.append(page.evaluate("scene.turntable.distance") / before)
    assert factors == pytest.approx([1.1, 1.1], abs=0.01)


def test_the_tracks_of_another_body_are_named_so_and_back_returns_to_the_body(show, tmp_path):
    models = r3.factorize_all(bodies((0.6, 0.4), 0)[0])
    page = show(*models)
    page.select_option("#body", index=1)
    (tmp_path / "elsewhere.html").touch()
    page.goto((tmp_path / "elsewhere.html").as_uri())
    page.go_back()
    drawn(page)
    assert page.input_value("#body").startswith("2:")
    assert f"All {models[1].used.sum()} points" in page.text_content("#hint")
    assert f"{models[0].used.sum()} with another body" in page.text_content("#summary")
    page.evaluate("while (!byId('more').hidden) addDroppedRows()")
    assert page.locator("td").all_text_contents().count("another body") == models[0].used.sum()


def test_every_residuals_colour_stands_out_from_the_background(show):
    page = show(r3.factorize(synthetic.scene().xy))
    colors = np.reshape(page.evaluate("[...body.colors.residual]"), (-1, 3))
    luminance = (np.vstack([[0x14, 0x18, 0x1F], colors]) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    assert (luminance[1:].min() + 0.05) / (luminance[0] + 0.05) > 4.5  # WCAG's contrast


@pytest.mark.parametrize("device", ["mouse", "touchscreen"])
def test_a_click_or_a_tap_near_a_point_names_it_and_keeps_the_view(device, show):
    xy = synthetic.scene(20, 12).xy
    page = show(r3.factorize(r3.Tracks.from_array(xy, track_ids=[f"{HOSTILE}{k}" for k in range(12)])))
    page.check("#through")
    (points, pixels), box = drawn(page), page.locator("#scene").bounding_box()
    press = page.mouse.click if device == "mouse" else page.touchscreen.tap
    rightmost = pixels[:, 0].argmax()
    press(*map(float, pixels[rightmost] + (box["x"] + 9, box["y"])))
    drawn(page)
    assert page.text_content("#note").startswith(f"track {HOSTILE}{points[rightmost]}, ")
    assert page.is_checked("#through")
    press(box["x"] + 2, box["y"] + 200)
    drawn(page)
    assert page.text_content("#note") == ""


def test_the_keys_are_named_the_focus_shows_and_long_names_stay_inside(show):
    names = [f"{'a_long_name' * 12}{k}.png" for k in range(50)]
    page = show(r3.factorize(r3.Tracks.from_array(synthetic.scene().xy, frame_ids=names)))
    plain = cv2.imdecode(np.frombuffer(screenshot(page), np.uint8), cv2.IMREAD_GRAYSCALE)
    page.press("#reset", "Tab")
    focused = cv2.imdecode(np.frombuffer(screenshot(page), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert plain[200, 2] < 40 < 150 < focused[200, 2]
    assert "arrow keys" in page.text_content("#hint")
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 700})
        button = page.locator("#worst").bounding_box()
        assert button["x"] + button["width"] <= width >= page.evaluate("document.documentElement.scrollWidth")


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


def test_uncertainties_and_the_pieces_of_a_cut_shot_are_drawn(show):
    model = r3.factorize(synthetic.kind("stop").tracks)
    page = show(model)
    assert page.locator("#uncertainties .line").get_attribute("d").count("L") == model.placed.sum() - 1
    assert page.locator("#uncertainties .piece").count() == 1
    assert page.locator("#pieces").is_visible()
