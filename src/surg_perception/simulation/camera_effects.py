"""What another camera or recorder would do to a picture. Strengths run from 0 to 1."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Image, size_of

Effect = Callable[[Image, Generator, float], Image]


def colour(image: Image, rng: Generator, strength: float) -> Image:
    saturation = np.exp(strength * rng.uniform(-0.35, 0.3))
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    crosstalk = rng.normal(0, 0.07 * strength, (3, 3))
    mixing += crosstalk - crosstalk.mean(axis=1, keepdims=True)
    gains = np.exp(strength * (rng.normal(0, 0.09, (3, 1)) + rng.uniform(-0.45, 0.35)))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(strength * rng.uniform(-0.25, 0.4))
    return cv2.LUT(cv2.transform(image, gains * mixing), curve.round().astype(np.uint8))


def blur(image: Image, rng: Generator, strength: float) -> Image:
    unit = image.shape[1] / 384
    if rng.random() < 0.5:
        return cv2.GaussianBlur(image, (0, 0), unit * (0.4 + 1.2 * strength))
    reach = round(unit * (1 + 3 * strength))
    streak = np.zeros((2 * reach + 1,) * 2, np.float32)
    offset = int(rng.integers(2 * reach + 1))
    cv2.line(streak, (0, offset), (2 * reach, 2 * reach - offset), 1)
    return cv2.filter2D(image, -1, (streak if rng.random() < 0.5 else streak.T) / streak.sum())


def sharpen(image: Image, rng: Generator, strength: float) -> Image:
    soft = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.7, 1.5))
    return cv2.addWeighted(image, 1 + 1.2 * strength, soft, -1.2 * strength, 0)


def noise(image: Image, rng: Generator, strength: float) -> Image:
    grain = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
    return cv2.addWeighted(image, 1, grain, 0.12 * strength, -127.5 * 0.12 * strength)


def compression(image: Image, _rng: Generator, strength: float) -> Image:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(90 - 65 * strength)])
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    assert decoded is not None
    return decoded


def interlacing(image: Image, rng: Generator, strength: float) -> Image:
    shift = round(image.shape[1] / 384 * (1 + 3 * strength)) * int(rng.choice([-1, 1]))
    combed = image.copy()
    combed[::2] = np.roll(image[::2], shift, axis=1)
    return combed


def vignette(image: Image, rng: Generator, strength: float) -> Image:
    rows, columns = np.ogrid[-1:1:12j, -1:1:16j]
    distance = (rows - rng.normal(0, 0.2)) ** 2 + (columns - rng.normal(0, 0.2)) ** 2
    light = (255 * np.exp(-0.7 * strength * distance)).astype(np.uint8)
    return cv2.multiply(image, cv2.resize(cv2.merge([light] * 3), size_of(image)), scale=1 / 255)


def lifted_black(image: Image, rng: Generator, strength: float) -> Image:
    """Limited-range video read as full range, or a lens's own flare. Unlike smoke, it is even."""
    black = 22 * strength
    return cv2.convertScaleAbs(image, alpha=1 - black * rng.uniform(1, 2.2) / 255, beta=black)


def grey(image: Image, rng: Generator) -> Image:
    """A monochrome camera. Its sensor may see red tissue as bright, or as dark."""
    weights = np.array([0.114, 0.587, 0.299]) if rng.random() < 0.6 else rng.dirichlet((2, 2, 2))
    return cv2.transform(image, np.tile(weights, (3, 1)))


def pale(image: Image, rng: Generator) -> Image:
    """Washed-out colours over the same shadows. Smoke would lift the shadows too."""
    faded = cv2.addWeighted(image, share := rng.uniform(0.4, 0.8), grey(image, rng), 1 - share, 0)
    return cv2.convertScaleAbs(faded, alpha=rng.uniform(1.1, 1.6))


def glare(image: Image, rng: Generator) -> Image:
    """A patch of overexposure. It multiplies the light, where smoke would add to it."""
    rows, columns = np.ogrid[0:1:16j, 0:1:22j]
    distance = np.hypot(rows - rng.random(), columns - rng.random()) / rng.uniform(0.15, 0.5)
    gain = 1 + rng.uniform(0.6, 2.5) * np.exp(-(distance**2))
    light = cv2.resize((64 * gain).astype(np.uint8), size_of(image))
    return cv2.multiply(image, cv2.merge([light] * 3), scale=1 / 64)


def soft_focus(image: Image, rng: Generator) -> Image:
    return cv2.GaussianBlur(image, (0, 0), image.shape[1] / 384 * rng.uniform(1.5, 3.2))


_CHANCES: dict[Effect, float] = {
    vignette: 0.25,
    colour: 1.0,
    lifted_black: 0.2,
    blur: 0.2,
    sharpen: 0.2,
    interlacing: 0.06,
    noise: 0.2,
    compression: 0.3,
}


def other_camera(image: Image, rng: Generator) -> Image:
    for effect, chance in _CHANCES.items():
        if rng.random() < chance:
            image = effect(image, rng, rng.uniform(0.4 if effect is colour else 0, 1))
    return image
