"""How far the console's picture is behind a camera, and what a page costs the other subscribers.

An MJPEG camera on loopback shows each frame's number as a row of squares. A script in Chromium
reads it back from the page's canvas, so the lag does not rest on any stamp of ours.
"""

import itertools
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import psutil
import typer
from common import SIZES, Row, load_frames, percentiles, report
from playwright.sync_api import sync_playwright

from surg_msgs.msg import InstrumentArray
from surg_perception.cli.options import OutOption
from surg_perception.files import require_empty_folder
from surg_perception.launching.isolation import private_domain
from surg_perception.launching.plan import Options, plan_nodes
from surg_perception.launching.session import running
from surg_perception.messages.images import seconds
from surg_perception.ros.runtime import message_class, tool_node

RATE_HZ = 30
WARM_UP_S = 4.0  # Chromium is busy for some seconds after it opens a page
BITS = 6  # so a number comes round every two seconds
CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
READ_NUMBERS = f"""
window.shown = [];
const draw = CanvasRenderingContext2D.prototype.drawImage;
CanvasRenderingContext2D.prototype.drawImage = function (...given) {{
  draw.apply(this, given);
  const side = this.canvas.width / 40;
  const row = this.getImageData(0, side / 2, this.canvas.width, 1).data;
  let number = 0;
  for (let bit = 0; bit < {BITS}; bit++) {{
    number += (row[4 * Math.round(side * (30.5 + bit)) + 1] > 128) << bit;
  }}
  requestAnimationFrame(() => shown.push([number, Date.now() / 1000]));
}};
const decode = createImageBitmap;
window.createImageBitmap = async (blob) => {{
  if (window.isSlow) await new Promise((resolve) => setTimeout(resolve, 150));
  return decode(blob);
}};
"""


def numbered_jpegs(recording: Path, size: str) -> list[bytes]:
    frames, jpegs = load_frames(recording, SIZES[size]), []
    for number, frame in zip(range(2**BITS), itertools.cycle(frames + frames[::-1])):
        picture, side = frame.copy(), frame.shape[1] // 40
        for bit in range(BITS):
            picture[:side, side * (30 + bit) : side * (31 + bit)] = 255 * (number >> bit & 1)
        jpegs.append(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())
    return jpegs


@contextmanager
def camera(jpegs: list[bytes], sent: list[tuple[int, float]]) -> Iterator[str]:
    class Stream(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace\r\n\r\n")
            start = time.monotonic()
            with suppress(ConnectionError):
                for index, (number, jpeg) in enumerate(itertools.cycle(enumerate(jpegs))):
                    time.sleep(max(0, start + index / RATE_HZ - time.monotonic()))
                    sent.append((number, time.time()))
                    head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/"
        server.shutdown()


@contextmanager
def frozen(processes: list[psutil.Process]) -> Iterator[None]:
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


def measure(recording: Path, size: str, duration: float, scratch: Path) -> Iterator[Row]:
    sent: list[tuple[int, float]] = []
    latencies: list[float] = []
    urls: list[str] = []
    parameters = scratch / "parameters.yaml"
    parameters.write_text(f"/**/console: {{ros__parameters: {{console_recordings: {scratch}}}}}")
    with private_domain(), camera(numbered_jpegs(recording, size), sent) as source:
        options = Options(
            source=source, workspace="bench", console=True, params_file=str(parameters)
        )
        with (
            running(plan_nodes(options)) as session,
            tool_node("subscriber") as (node, executor),
            sync_playwright() as playwright,
        ):

            def spin_until(done: Callable[[], object]) -> None:
                while not done():
                    if session.exit_status() is not None:
                        raise RuntimeError("a node has ended")
                    executor.spin_once(timeout_sec=0.05)

            def watch(condition: str, page=None) -> Row:
                begin = time.time() + WARM_UP_S
                spin_until(lambda: time.time() > begin)
                latencies.clear()
                spin_until(lambda: time.time() > begin + duration)
                row: Row = {"size": size, "condition": condition}
                row["results_hz"] = round(len(latencies) / duration, 1)
                row |= {f"results_{k}": v for k, v in percentiles(latencies).items()}
                if page:
                    lags = [
                        shown - max(when for each, when in sent if each == number and when < shown)
                        for number, shown in page.evaluate("shown")
                        if begin < shown <= begin + duration
                    ]
                    row["page_hz"] = round(len(lags) / duration, 1)
                    row |= {f"lag_{k}": v for k, v in percentiles(lags).items()}
                    row["page_says"] = page.locator("#lag").inner_text()
                return row

            node.create_subscription(
                InstrumentArray,
                "instruments/detections",
                lambda message: latencies.append(time.time() - seconds(message.header.stamp)),
                5,
            )
            node.create_subscription(
                message_class("diagnostic_msgs/msg/DiagnosticArray"),
                "/diagnostics",
                lambda m: urls.extend(p.value for p in m.status[0].values if p.key == "url"),
                5,
            )
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM
            )
            spin_until(lambda: urls and latencies)
            yield watch("no page")
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.add_init_script(READ_NUMBERS)
            page.goto(urls[0])
            yield watch("page", page)
            page.click("#record")
            yield watch("page, recording", page)
            page.click("#record")
            page.evaluate("window.isSlow = true")
            yield watch("slow page", page)
            page.evaluate("window.isSlow = false")
            children = psutil.Process(os.getpid()).children(recursive=True)
            with frozen([child for child in children if "chromium" in child.name()]):
                yield watch("frozen browser")


def main(
    recording: Path,
    out: OutOption,
    duration: float = 10.0,
    size: Annotated[list[str] | None, typer.Option(help="Only these.")] = None,
) -> None:
    require_empty_folder(out)
    with TemporaryDirectory() as scratch:
        sizes = size or ("720x576", "1080p")
        rows = [row for each in sizes for row in measure(recording, each, duration, Path(scratch))]
    report({"console": rows}, out / "console.json")


if __name__ == "__main__":
    typer.run(main)
