import cv2
import numpy as np
import pytest

from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view


@pytest.mark.parametrize("border", [0, 22])
def test_a_round_view_is_found_despite_burnt_in_text(border):
    image = np.full((1080, 1920, 3), border, np.uint8)
    cv2.circle(image, (800, 540), 500, (60, 60, 160), -1)
    cv2.putText(image, "REC 12:00", (1600, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (255, 255, 255), 3)
    assert find_field_of_view(image).box == pytest.approx((300, 40, 1300, 1040), abs=12)


def test_a_glint_in_the_dark_is_not_the_view():
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:260, 300:360] = 255
    assert find_field_of_view(image).box == (0, 0, 640, 480)


def test_cell_centres_map_to_pixel_centres():
    field = FieldOfView((100, 50, 500, 250), (640, 480))
    assert field.point_to_frame((0, 49), (100, 50)) == (101.5, 247.5)
