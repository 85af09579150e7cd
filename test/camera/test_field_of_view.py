import cv2
import numpy as np
import pytest

from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view, shrink


@pytest.mark.parametrize("border", [0, 22])
def test_a_round_view_is_found_despite_burnt_in_text(border):
    image = np.full((1080, 1920, 3), border, np.uint8)
    cv2.circle(image, (800, 540), 500, (60, 60, 160), -1)
    cv2.putText(image, "REC 12:00", (1600, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (255, 255, 255), 3)
    assert find_field_of_view(image).box == pytest.approx((300, 40, 1300, 1040), abs=12)


def test_a_dim_side_of_the_view_is_kept_and_a_line_at_the_frames_edge_is_not():
    image = np.zeros((360, 480, 3), np.uint8)
    image[:, 60:300], image[:, 300:400], image[:, -2:] = 150, 20, 150
    assert find_field_of_view(image).box == (60, 0, 400, 360)


def test_a_glint_in_the_dark_is_not_the_view():
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:260, 300:360] = 255
    assert find_field_of_view(image).box == (0, 0, 640, 480)


@pytest.mark.parametrize("height", [576, 1080, 2160, 4320])
def test_shrinking_shifts_the_picture_by_half_a_row_at_most(height):
    rows = np.arange(height, dtype=np.float32)[:, None].repeat(8, axis=1)
    assert shrink(rows, (4, 256)).mean() == pytest.approx(rows.mean(), abs=0.51)


@pytest.mark.parametrize("size", [(1353, 1074), (1057, 513), (2701, 2150), (720, 576)])
def test_shrinking_keeps_positions_when_a_side_is_odd(size):
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size))
    shrunk = shrink(np.dstack([columns, rows, rows]), (352, 256))
    assert shrunk.shape == (256, 352, 3)
    expected = FieldOfView.whole(size).point_to_frame((300, 200), (352, 256))
    assert shrunk[200, 300, :2] == pytest.approx(expected, abs=size[1] / 1000)


@pytest.mark.parametrize("height", [1080, 2160])
def test_interlaced_video_shrinks_without_moire(height):
    fields = np.zeros((height, 8), np.uint8)
    fields[::2] = 255
    assert np.ptp(shrink(fields, (4, 256))) == 0


def test_cell_centres_map_to_pixel_centres():
    field = FieldOfView((100, 50, 500, 250), (640, 480))
    assert field.point_to_frame((0, 49), (100, 50)) == (101.5, 247.5)
