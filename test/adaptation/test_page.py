import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from surg_perception.console.labelling import labelling_app
from surg_perception.console.server import serving
from surg_perception.datasets.layouts import read_dataset
from surg_perception.model.bundle import load_bundle

TYPE = "a<img/src=x>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_from_clicks_to_a_model_that_is_said_to_be_no_better(session, phantom, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/earlier").touch()
    with serving(labelling_app(session)) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        picture, rows = page.locator("#canvas image"), page.locator("#labels li")

        def click(x, y, **options):
            box = picture.bounding_box()
            scale = box["width"] / 640
            page.mouse.click(box["x"] + scale * (x + 0.5), box["y"] + scale * (y + 0.5), **options)

        click(100, 100)
        click(100, 125, button="right")
        page.keyboard.press("t")
        click(130, 100)
        page.keyboard.press("r")
        expect(rows.locator("input")).to_be_focused(timeout=60000)
        page.keyboard.type(f"{TYPE}\n")
        page.keyboard.press("g")
        click(400, 200)
        expect(rows).to_have_count(2, timeout=60000)
        page.keyboard.press("Control+z")
        expect(rows).to_have_count(1, timeout=60000)
        [label] = session.folder.frames[0].labels
        assert (label.kind, len(label.clicks)) == (TYPE, 2)
        assert label.tip == pytest.approx((130, 100), abs=1.5)
        expect(page.locator("#train")).to_be_disabled()

        page.reload()
        for number in (2, 3):
            expect(page.locator("#frame-title")).to_have_text(f"Frame {number} of 4", timeout=60000)
            click(*phantom.render(0).tips[0].round())
            page.keyboard.press("ArrowRight")
        page.locator("#train").click()
        expect(page.locator("#verdict")).to_contain_text("no better", timeout=300000)
        expect(page.locator("#launch")).to_be_hidden()
        assert page.locator("#pairs figure").count() == 2
        page.get_by_text("Finish").click()
        assert session.finished.wait(60)
        assert page.locator("img").count() == 0
        assert errors == []
    assert len(read_dataset(session.folder.path)) == 3
    assert TYPE in load_bundle(tmp_path / "mine-2").description.instrument_types
