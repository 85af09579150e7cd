"""Outlines from boxes and points, by SAM 2.1 (Ravi et al. 2024)."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from transformers import Sam2Config, Sam2Model

from surg_perception.arrays import Floats, Image, Mask, Size, size_of
from surg_perception.camera.field_of_view import shrink
from surg_perception.training.acceleration import autocast
from surg_perception.training.teaching.cache import Tensors, cached

_MODEL = "facebook/sam2.1-hiera-tiny"
_SURE_LOGIT = 6.0
_MEAN, _STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class Sam:
    """A picture's embedding is slow and is kept: in `cache`, or in memory. A prompt is quick.

    The default `side` is half of SAM's own: six times as fast, and finer than our network's input.
    """

    def __init__(self, cache: Path | None = None, side: int = 512) -> None:
        transformers.logging.set_verbosity_error()  # it warns that the video model is not loaded
        transformers.logging.disable_progress_bar()
        config: Any = Sam2Config.from_pretrained(_MODEL)
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // s] * 2 for s in (4, 8, 16)]
        self._model: Any = Sam2Model.from_pretrained(_MODEL, config=config)  # in eval mode
        self._cache, self._side = cache, side
        self._embeddings: dict[bytes, Tensors] = {}

    def embed(self, image: Image) -> Tensors:
        if self._cache:
            return cached(self._cache / "sam", image, self._encode)
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in self._embeddings:
            self._embeddings[key] = self._encode(image)
        return self._embeddings[key]

    @torch.no_grad()
    def _encode(self, image: Image) -> Tensors:
        rgb = shrink(image, (self._side, self._side))[..., ::-1]
        pixels = torch.from_numpy((rgb - _MEAN) / _STD).float().permute(2, 0, 1)[None]
        with autocast(pixels.device):
            levels = self._model.get_image_embeddings(pixels)
        return {str(index): level.bfloat16() for index, level in enumerate(levels)}

    @torch.no_grad()
    def outlines(
        self,
        image: Image,
        box: Floats | None = None,
        inside: Sequence[Floats] = (),
        outside: Sequence[Floats] = (),
        earlier: Mask | None = None,
    ) -> list[tuple[Mask, float]]:
        """Three readings of one object, each with the IoU that SAM expects of it.

        `earlier` is an outline of it that the points correct.
        """
        scale = self._side / np.array(size_of(image))
        prompts = {}
        if box is not None:
            corners = np.reshape(box, (2, 2)) * scale
            prompts["input_boxes"] = torch.from_numpy(corners).float().view(1, 1, 4)
        if points := [*inside, *outside]:
            prompts["input_points"] = torch.from_numpy(np.array(points) * scale).float()[None, None]
            prompts["input_labels"] = torch.tensor([[[1] * len(inside) + [0] * len(outside)]])
        if earlier is not None:
            shares = cv2.resize(
                earlier.astype(np.float32), (self._side // 4,) * 2, interpolation=cv2.INTER_AREA
            )
            prompts["input_masks"] = _SURE_LOGIT * (2 * torch.from_numpy(shares)[None, None] - 1)
        levels = [level.float() for _, level in sorted(self.embed(image).items())]
        answer = self._model(image_embeddings=levels, multimask_output=True, **prompts)
        return [
            (_mask(logits.numpy(), size_of(image)), score)
            for logits, score in zip(
                answer.pred_masks[0, 0], answer.iou_scores[0, 0].tolist(), strict=True
            )
        ]


def _mask(logits: Floats, size: Size) -> Mask:
    smooth = cv2.GaussianBlur(logits, (3, 3), 0.6)  # where SAM doubts, it leaves a chequer pattern
    return cv2.resize(smooth, size, interpolation=cv2.INTER_CUBIC) > 0
