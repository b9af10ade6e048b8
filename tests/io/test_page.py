import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import rankthree as r3
from rankthree import synthetic

HOSTILE = "</script><script>window.ran=1</script><b>$a$</b>&amp;"


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("install chromium, or set CHROMIUM to a browser's path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])


def model_with_a_bad_track(points=60, **options):
    xy = synthetic.scene(20, points).xy
    xy[10:, 0] += 30
    return r3.factorize(r3.Tracks.from_array(xy, track_ids=[HOSTILE, *map(str, range(1, points))]), **options)


def test_the_page_works_offline_and_shows_labels_as_text(browser, tmp_path):
    path, page, faults = tmp_path / "<i>&lt.html", browser.new_page(offline=True), []
    model_with_a_bad_track().save(path)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(("file:", "blob:", "data:")) or faults.append(request))
    page.goto(path.as_uri())
    page.wait_for_selector("canvas")
    page.wait_for_selector(".cell-text")
    assert page.title() == page.text_content(".gtitle") == "<i>&lt"
    assert HOSTILE in page.locator(".cell-text").all_text_contents()
    assert page.evaluate("window.ran") is None

    depths = "model._fullData.filter(trace => trace.name == 'points' && trace.visible).map(trace => trace.z[0])"
    (before,) = page.evaluate(depths)
    page.locator(".updatemenu-button").last.click()
    page.wait_for_function(f"{depths}[0] != {before}")
    assert page.evaluate(depths) == [-before]
    assert faults == []


def test_the_figure_follows_the_camera_model():
    affine = model_with_a_bad_track(camera="affine").figure()
    assert {trace.name for trace in affine.data} == {"points", "residual", "dropped tracks"}
    orbit = synthetic.orbit(60, 100, life=20, degrees=1, focal=900)
    tracks = r3.Tracks.from_observations(orbit.frame, orbit.track, orbit.xy)
    pinhole = r3.factorize(tracks, intrinsics=[[900, 0, 320], [0, 900, 240], [0, 0, 1]]).figure()
    assert {"camera path", "rotation"} <= {trace.name for trace in pinhole.data}
    assert not pinhole.layout.updatemenus


def test_a_large_cloud_starts_thinned_and_loses_no_point():
    first, rest = r3.factorize(synthetic.scene(5, 60_000, noise=0.1).xy).figure().data[:2]
    assert (len(first.x), len(rest.x), rest.visible) == (20_000, 40_000, "legendonly")
