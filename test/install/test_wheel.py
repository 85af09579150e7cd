"""A built wheel, installed far from the checkout, without PyTorch."""

import json
import subprocess
import sys

from support.common import BAG, ROOT

from surg_perception.files import write_picture


def test_the_wheel_runs_predict_run_and_demo(tmp_path, phantom, graph):
    def run(program, *arguments):
        subprocess.run([tmp_path / "venv/bin" / program, *arguments], cwd=tmp_path, check=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    run("pip", "install", "--quiet", *tmp_path.glob("*.whl"))
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    assert list(tmp_path.glob("venv/lib/*/site-packages/surg_perception/console/static/live/*.js"))

    write_picture(tmp_path / "still.png", phantom.render(0).image)
    run("surg-perception", "predict", "still.png", "--out", "stills")
    assert len(json.loads((tmp_path / "stills/still.json").read_text())["instruments"]) == 2

    (tmp_path / "short.yaml").write_text("/**/player: {ros__parameters: {phantom_s: 3}}")
    run("surg-perception", "demo", "--out", "demo", "--params-file", "short.yaml")
    assert json.loads((tmp_path / "demo/report.json").read_text())["frames_sent"] == 60

    levels = graph.listen("surg_msgs/msg/SmokeLevel", "smoke/level")
    command = [tmp_path / "venv/bin/surg-perception", "run", "--source", BAG]
    graph.processes.append(subprocess.Popen(command, cwd=tmp_path))
    assert graph.wait(lambda: [level for level in levels if level.valid and level.level > 0.3])
