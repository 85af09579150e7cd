import shutil

import pytest

from surg_perception.errors import UserError
from surg_perception.model.bundle import CARD_FILE, SHIPPED, load_bundle


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("network.onnx", lambda data: data[:1000], "network.onnx does not match"),
        ("weights.safetensors", None, "weights.safetensors: No such file"),
        ("bundle.json", None, "bundle.json: No such file"),
        ("bundle.json", lambda data: data[:50], "bundle.json: "),
        (
            "bundle.json",
            lambda data: data.replace(b'version": 1', b'version": 9'),
            "format version 9",
        ),
        ("bundle.json", lambda data: data.replace(b'"tip"', b'"tipp"'), "thresholds.tipp"),
        ("bundle.json", lambda data: data.replace(b'"mobilenet', b'"hf-hub:x/'), "encoder"),
    ],
)
def test_damage_is_named_in_one_line(tmp_path, name, damage, cause):
    path = shutil.copytree(SHIPPED, tmp_path / "model") / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(UserError, match=cause) as refusal:
        load_bundle(path.parent)
    assert "\n" not in str(refusal.value)


def test_the_shipped_bundle_is_small_and_credits_every_source(bundle):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6
    card = (SHIPPED / CARD_FILE).read_text()
    assert bundle.description.training_sources
    assert [source for source in bundle.description.training_sources if source not in card] == []
