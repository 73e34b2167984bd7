import numpy as np
import pytest

from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError


def test_colour_is_found_in_any_case_and_order():
    dtype = [("Blue", "u1"), ("z", ">f4"), ("GREEN", "u1"), ("Y", "f4"), ("red", "u1"), ("x", "f4"), ("alpha", "u1")]
    cloud = PointCloud(np.array([(1, 2, 3, 4, 5, 6, 7)], np.dtype(dtype, align=True)))
    assert (cloud.xyz.tolist(), cloud.rgb.tolist(), cloud.roles.others) == ([[6, 4, 2]], [[5, 3, 1]], ("alpha",))
    assert cloud.points.itemsize == 16


def test_packed_colour_keeps_its_top_byte_apart():
    cloud = PointCloud.from_arrays(np.zeros((1, 3)), rgba=np.uint32([0x04010203]))
    assert cloud.rgb.tolist() == [[1, 2, 3]]
    assert cloud.points.view(cloud.roles.dtype)[cloud.roles.others[0]].tolist() == [4]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"xyz": np.zeros((4, 2))}, "xyz must have shape"),
        ({"xyz": np.zeros((4, 3)), "rgb": np.zeros((5, 3))}, "there are 4 positions"),
        ({"xyz": np.zeros((1, 3)), "label": np.array(["a"])}, "label has type"),
        ({"xyz": np.zeros((1, 3)), "x": np.zeros(1)}, "duplicate property x"),
    ],
)
def test_bad_arrays_are_refused(arrays, cause):
    with pytest.raises(InputError, match=cause):
        PointCloud.from_arrays(**arrays)
