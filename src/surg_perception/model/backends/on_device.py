"""Cropping, resizing and the network as tensor operations: for a GPU, but they run on a CPU too."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from surg_perception.arrays import Floats, Image, Mask, Size
from surg_perception.camera.field_of_view import FieldOfView, Shrinking
from surg_perception.model.outputs import Analysis, Outputs

Network = Callable[[Tensor], Sequence[Tensor]]
_BOX_BYTES = 16  # the field of view's centre and half size, as four float32


class FramePass:
    """Takes one buffer of bytes and returns one, so that each direction is a single transfer.

    The field of view is part of the input, so it can change without a new CUDA graph. Only the rows
    that are sampled are packed: for a large frame, that is half of them or fewer.
    """

    def __init__(
        self, network: Network, input_size: Size, frame_size: Size, how: Shrinking, device: str
    ) -> None:
        self._network, self._input_size, self._how = network, input_size, how
        self._frame_shape = (-(-frame_size[1] // how.row_step), frame_size[0], 3)
        self.input_bytes = _BOX_BYTES + math.prod(self._frame_shape)
        width, height = input_size
        self._grid = functional.affine_grid(
            torch.eye(2, 3, device=device)[None],
            [1, 1, height * how.samples, width * how.samples],
            align_corners=False,
        )
        self._head_shapes: list[tuple[int, ...]] = []

    def pack(self, image: Image, field: FieldOfView, buffer: Mask) -> None:
        x0, y0, x1, y1 = field.box
        step = self._how.row_step
        y0 += self._how.first_row
        rows = image[y0 % step :: step]  # the same rows that `shrink` takes of the crop
        top, bottom = y0 // step, y0 // step + len(range(y0, y1, step))
        height, width, _ = self._frame_shape
        # grid_sample's coordinates run from -1 to 1 across the packed frame.
        centre = (x0 + x1) / width - 1, (top + bottom) / height - 1
        half_size = (x1 - x0) / width, (bottom - top) / height
        buffer[:_BOX_BYTES].view(np.float32)[:] = *centre, *half_size
        # With a margin of one, since samples at the edge of the box read the next pixel.
        used = np.s_[max(top - 1, 0) : min(bottom + 1, len(rows)), max(x0 - 1, 0) : x1 + 1]
        np.copyto(buffer[_BOX_BYTES:].reshape(self._frame_shape)[used], rows[used])

    def __call__(self, packed: Tensor) -> Tensor:
        centre, half_size = packed[:_BOX_BYTES].view(torch.float32).view(2, 2)
        frame = packed[_BOX_BYTES:].view(self._frame_shape).permute(2, 0, 1)[None].float()
        samples = functional.grid_sample(
            frame, self._grid * half_size + centre, padding_mode="border", align_corners=False
        )
        bgr = functional.avg_pool2d(samples, self._how.samples).round()
        heads = self._network(bgr.flip(1))
        self._head_shapes = [tuple(head.shape[1:]) for head in heads]
        numbers = torch.cat([head.flatten() for head in heads]).float()
        picture = bgr[0].permute(1, 2, 0).byte()
        return torch.cat([numbers.view(torch.uint8), picture.flatten()])

    def unpack(self, buffer: Mask) -> Analysis:
        """The result is a copy: the buffer is overwritten by the next frame."""
        width, height = self._input_size
        buffer, picture_bytes = buffer.copy(), 3 * width * height
        numbers = buffer[:-picture_bytes].view(np.float32)
        heads: list[Floats] = []
        for shape in self._head_shapes:
            heads.append(numbers[: math.prod(shape)].reshape(shape))
            numbers = numbers[math.prod(shape) :]
        return Analysis(buffer[-picture_bytes:].reshape(height, width, 3), Outputs(*heads))
