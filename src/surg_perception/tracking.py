"""What the trackers of gauze and of instruments share."""

from scipy.optimize import linear_sum_assignment

from surg_perception.arrays import Box, Floats

LONGEST_GAP_S = 1.0


def box_overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    shared = max(width, 0) * max(height, 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return shared / (areas - shared)


def cheapest_pairs(costs: Floats | list[list[float]], max_cost: float) -> dict[int, int]:
    """A column for each row that has one cheaper than `max_cost`."""
    if not len(costs):
        return {}
    rows, columns = linear_sum_assignment([[min(cost, max_cost) for cost in row] for row in costs])
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if costs[row][column] < max_cost}
