import csv

import pytest
import torch
from support.scripted import MODEL

from surg_perception.files import write_picture
from surg_perception.model import weights
from surg_perception.model.bundle import Architecture, load_bundle
from surg_perception.simulation.phantom.scene import Phantom


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Rendered frames with every kind of label: two training cases and a test case."""
    folder = tmp_path_factory.mktemp("dataset")
    tables = {"frames": [], "boxes": [], "tips": []}
    for seed, split in enumerate(("train", "train", "test")):
        phantom = Phantom(seed=seed)
        for time, level in enumerate((0, 0, 0.3, 0.5)):
            truth, name = phantom.render(time, level), f"{seed}_{time}.png"
            gauze = truth.gauze_mask // 255
            scene = gauze + 2 * (truth.instrument_mask > 0).astype("u1")
            pictures = {"image": truth.image, "instruments": truth.instrument_mask}
            row = {"source": f"room{seed % 2}", "case": f"case{seed}", "split": split, "view": "ok"}
            for column, picture in (pictures | {"gauze": gauze, "scene": scene}).items():
                row[column] = f"{column}/{name}"
                write_picture(folder / row[column], picture)
            tables["frames"].append(
                row | {"instruments_kind": "instances", "smoke": int(level > 0)}
            )
            for tool, (x, y) in zip(truth.tools, truth.tips.round(1), strict=True):
                box = {"x0": x - 30, "y0": y - 30, "x1": x + 30, "y1": y + 30}
                tables["boxes"].append({"image": row["image"], "type": tool.type} | box)
                jaws = {"jaw_a_x": x, "jaw_a_y": y, "jaw_b_x": x, "jaw_b_y": y}
                tables["tips"].append({"image": row["image"]} | jaws)
    (folder / "classes.txt").write_text("tissue\ngauze\ntool\n")
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A small bundle with random weights and no ONNX form."""
    folder = tmp_path_factory.mktemp("tiny")
    architecture = Architecture(encoder="mobilenetv3_small_050", input_size=(96, 64))
    description = MODEL.model_copy(update={"architecture": architecture})
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "_export_onnx", lambda network, size, path: path.write_text(""))
        weights.save_bundle(weights.build_network(description), description, folder)
    return load_bundle(folder)
