"""Which instrument each cell belongs to, by clustering the network's embedding."""

import math
from functools import reduce

import numpy as np

from surg_perception.arrays import Floats, Mask

SAME_RADIUS = 1.0  # training keeps an instrument's cells well within this, and others' outside it
_SEED_RADIUS = 0.5  # density is counted within this
_CLAIMED_RADIUS = 1.5  # cells where two instruments touch lie between clusters: they seed no third
_MAX_RADIUS = 2.0  # a cell further from every cluster belongs to none
_MAX_SAMPLES = 200
MAX_INSTRUMENTS = 8


def group_cells(embedding: Floats, min_cells: float) -> list[Mask]:
    """For each cluster, which columns of `embedding` (E, cells) are its own. Some may fit none."""
    count = embedding.shape[1]
    if count < max(min_cells, 1):
        return []
    step = math.ceil(count / _MAX_SAMPLES)
    centres = _modes(embedding[:, ::step].copy(), min_cells / step)
    distances = [_squared_distances(embedding, centre) for centre in centres]
    nearest = reduce(np.minimum, distances, np.full(count, _MAX_RADIUS**2, np.float32))
    return [distance == nearest for distance in distances]


def _modes(points: Floats, min_points: float) -> list[Floats]:
    """Cluster centres, by mean shift from the densest point that no cluster has claimed yet."""
    neighbours = _neighbours(points)
    neighbour_weights = neighbours.astype(np.float32)  # NumPy multiplies booleans slowly
    free = np.ones(points.shape[1], bool)
    centres: list[Floats] = []
    while np.count_nonzero(free) >= max(min_points, 1) and len(centres) < MAX_INSTRUMENTS:
        density = neighbour_weights @ free
        seed = (density * free).argmax()
        members = neighbours[seed] & free
        for _ in range(2):
            centre = points @ members / max(int(np.count_nonzero(members)), 1)
            distances = _squared_distances(points, centre)
            members = free & (distances < SAME_RADIUS**2)
        if np.count_nonzero(members) >= min_points:
            centres.append(centre)
            free &= distances >= _CLAIMED_RADIUS**2
        free[members] = free[seed] = False
    return centres


def _neighbours(points: Floats) -> Mask:
    """(n, n): which pairs are within the seed radius, by |a - b|² = |a|² + |b|² - 2ab."""
    halves = (points * points).sum(axis=0, keepdims=True) / -2
    ones = np.ones(halves.shape, np.float32)
    products = np.concatenate([points, halves, ones]).T @ np.concatenate([points, ones, halves])
    close: Mask = products > -(_SEED_RADIUS**2) / 2
    return close


def _squared_distances(points: Floats, centre: Floats) -> Floats:
    offsets = points - centre[:, None]
    distances: Floats = (offsets * offsets).sum(axis=0)
    return distances
