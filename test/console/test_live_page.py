"""The console in a real browser, beside the real nodes."""

import shutil
import signal

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from playwright.sync_api import expect, sync_playwright
from sensor_msgs.msg import CompressedImage
from support.scripted import Script

from surg_perception.files import write_picture
from surg_perception.launching.plan import Options
from surg_perception.ros.preview_output import PREVIEW_TOPIC

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
EARLIER_TALLY = '{"console_id": "x", "name": "", "pieces_in": 7, "pieces_out": 0, "time": 0}'
MARKUP = "<img src=x onerror=document.title='run'>"

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def test_the_controls_work_and_nothing_stale_looks_live(graph, phantom, use_script, tmp_path):
    script, noise = Script(), np.random.default_rng(0)
    scene = script.add(phantom.render(0))
    use_script(script)
    for index in range(3):  # a scene at rest, with a live sensor's noise
        grain = noise.integers(0, 9, scene.image.shape, np.uint8)
        write_picture(tmp_path / f"frames/{index}.bmp", cv2.add(scene.image, grain))
    options = Options(
        source=str(tmp_path / "frames"), workspace="bench", insufflator="sim", console=True
    )
    nodes = {
        name: graph.start(name, options)
        for name in ("console", "perception", "smoke_evacuation", "insufflator_sim")
    }
    nodes["player"] = graph.start("player", options, loop=True, speed=0.25)
    url = graph.wait(lambda: graph.status("console").get("url"))
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, requests, errors = browser.new_page(viewport={"width": 1000, "height": 700}), [], []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        try:
            check_target(page, graph, scene)
            check_thresholds(page, graph)
            check_gauze(page)
            check_a_second_run(page, graph)
            check_a_dead_camera(page, graph, nodes)
            check_stop_while_other_nodes_hang(page, graph, nodes)
            check_a_lost_connection(page, nodes)
        finally:
            for node in nodes.values():
                node.send_signal(signal.SIGCONT)
    assert not errors
    assert all(request.startswith(url) for request in requests)


def check_target(page, graph, scene):
    expect(page.locator(".tool")).to_have_count(2)
    expect(page.locator(".tool").first).to_contain_text("No pose: ")
    label = 1 + [tool.type for tool in scene.tools].index("hook")
    y, x = np.argwhere(scene.instrument_mask == label).mean(axis=0).tolist()
    height, width = scene.instrument_mask.shape

    def click_the_hook():
        box = page.locator("#picture").bounding_box()
        scale = min(box["width"] / width, box["height"] / height)
        page.mouse.click(
            box["x"] + box["width"] / 2 + scale * (x - width / 2),
            box["y"] + box["height"] / 2 + scale * (y - height / 2),
        )

    target = page.locator(".tool[aria-pressed=true]")
    graph.wait(target.count, meanwhile=click_the_hook)
    expect(target).to_contain_text("hook")
    graph.wait(lambda: graph.status("perception").get("target", "0") != "0")
    page.locator("#clear-target").click()
    expect(target).to_have_count(0)


def check_thresholds(page, graph):
    def gauze_score():
        kind, name = "rcl_interfaces/srv/GetParameters", "perception/get_parameters"
        return graph.call(kind, name, names=["gauze_score"]).values[0].double_value

    initial = gauze_score()
    page.get_by_role("slider", name="Gauze score").fill("0.55")
    graph.wait(lambda: gauze_score() == 0.55)
    page.locator("#reset-thresholds").click()
    graph.wait(lambda: gauze_score() == initial)
    expect(page.get_by_role("slider", name="Gauze score")).to_have_value(str(initial))


def check_gauze(page):
    page.evaluate(f"localStorage.setItem('gauze tally', '{EARLIER_TALLY}')")
    page.reload()
    expect(page.locator("#earlier-tally")).to_contain_text("7 in, 0 out")
    for label in ("One more piece in", "One more piece in", "One more piece out"):
        page.get_by_label(label).click()
    expect(page.locator(".sighting img").first).to_have_js_property("naturalWidth", 320)
    page.get_by_label("Dismiss this sighting").first.click()
    expect(page.locator("#restore")).to_have_text("Restore 1 dismissed")
    expect(page.locator("#balance")).to_have_text("1 piece not counted out")
    assert page.evaluate("JSON.parse(localStorage.getItem('gauze tally')).pieces_in") == 2
    page.reload()
    expect(page.locator("#balance")).to_have_text("1 piece not counted out")


def check_a_second_run(page, graph):
    second = graph.node.create_publisher(CompressedImage, PREVIEW_TOPIC, 1)
    expect(page.locator("#stale-title")).to_have_text("Two runs share these topics")
    expect(page.locator("#stale")).to_be_visible()
    graph.wait(lambda: second.get_subscription_count() == 0)
    graph.node.destroy_publisher(second)


def check_a_dead_camera(page, graph, nodes):
    nodes["player"].send_signal(signal.SIGSTOP)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#view")).to_have_text("No picture")
    expect(page.locator("#smoke b")).to_have_text("\N{EN DASH}")
    diagnostics = graph.node.create_publisher(DiagnosticArray, "/diagnostics", 1)
    report = DiagnosticArray(status=[DiagnosticStatus(name="/capture", message=MARKUP)])
    graph.wait(
        lambda: page.locator("#stale-detail").inner_text() == MARKUP,
        meanwhile=lambda: diagnostics.publish(report),
    )


def check_stop_while_other_nodes_hang(page, graph, nodes):
    nodes["perception"].send_signal(signal.SIGSTOP)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#stop-outcome")).to_have_text(
        "Stop confirmed: the device reports no flow."
    )
    graph.wait(lambda: graph.status("smoke_evacuation")["state"] == "disarmed")
    nodes["smoke_evacuation"].send_signal(signal.SIGSTOP)
    page.locator("#stop").click()
    expect(page.locator("#stop-outcome")).to_contain_text("Stop NOT confirmed")
    expect(page.locator("#controller")).to_have_text("Unknown")
    expect(page.locator("#stale-title")).to_have_text("Perception is silent")


def check_a_lost_connection(page, nodes):
    nodes["console"].send_signal(signal.SIGSTOP)
    expect(page.locator("#lost")).to_have_css("opacity", "1")
    expect(page).to_have_title("Connection lost")
    nodes["console"].send_signal(signal.SIGCONT)
    expect(page.locator("#lost")).to_have_css("opacity", "0")
