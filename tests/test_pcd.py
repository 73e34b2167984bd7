import io
import random
import struct
from contextlib import suppress

import lzf
import numpy as np
import pypcd4
import pytest
from conftest import INPUTS, scan_cloud
from file_helpers import FAULTS, assert_same, mutated, written

from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError
from pcacodec.formats import read, write


def pcd(body, fields="x y z", sizes="4 4 4", types="F F F", counts="1 1 1", width=2, height=1, data="binary"):
    header = (
        f"# made by a test\nVERSION 0.7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {types}\nCOUNT {counts}\nWIDTH {width}\n"
        f"HEIGHT {height}\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS {width * height}\nDATA {data}\n"
    )
    return header.encode() + body


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pypcd4_reads_what_it_wrote_after_a_round_trip(encoding):
    points = read(INPUTS / "pcl_packed_rgba_uint.ply").points
    for axis in "xyz":
        points[axis] = np.round(points[axis] * 64) / 64  # pypcd4 prints ten decimals
    names = points.dtype.names
    original = pypcd4.PointCloud.from_points([points[n] for n in names], names, [points.dtype[n] for n in names])
    original.save(file := io.BytesIO(), pypcd4.Encoding(encoding))
    cloud = read(file.getvalue())
    assert_same(cloud.points, points)
    back = pypcd4.PointCloud.from_fileobj(io.BytesIO(written(cloud, ascii=encoding == "ascii")))
    assert back.metadata.data == encoding
    assert_same(back.pc_data, points)


def test_an_organised_cloud_keeps_its_order_grid_and_viewpoint():
    data = pcd(np.arange(18, dtype="<f4").tobytes(), width=3, height=2)
    cloud = read(data + bytes(4000))  # PCL pads to a page
    assert cloud.ordered
    assert written(cloud) == data
    part = io.BytesIO()
    assert "grid" in write(part, PointCloud(cloud.points[:4], cloud.source))[0]
    assert b"WIDTH 4\nHEIGHT 1\n" in part.getvalue()


def test_padding_fields_hold_nothing_and_come_back():
    data = pcd(struct.pack("<3f4xB3x", 1, 2, 3, 9), "x y z _ a _", "4 4 4 1 1 1", "F F F U U U", "1 1 1 4 1 3", width=1)
    cloud = read(data)
    assert cloud.points.tolist() == [(1, 2, 3, 9)]
    assert written(cloud) == data
    assert_same(read(written(cloud, ascii=True)).points, cloud.points)


def test_a_compressed_field_of_several_values_is_stored_point_by_point():
    fields = np.float32([1, 2, 3, 4, 5, 6]).tobytes() + bytes([10, 11, 12, 20, 21, 22])
    packed = lzf.compress(fields, 100)
    body = struct.pack("<II", len(packed), len(fields)) + packed
    data = pcd(body, "x y z h", "4 4 4 1", "F F F U", "1 1 1 3", data="binary_compressed")
    assert read(data).points.tolist() == [(1, 3, 5, 10, 11, 12), (2, 4, 6, 20, 21, 22)]
    assert written(read(data)) == data


@pytest.mark.parametrize(("word", "rgb"), [("4.2108e+06", [128, 128, 224]), ("4285098345", [105, 105, 105])])
def test_packed_colour_in_text(word, rgb):
    data = pcd(f"1 2 3 {word}\n".encode(), "x y z rgb", "4 4 4 4", "F F F F", "1 1 1 1", width=1, data="ascii")
    assert read(data).rgb.tolist() == [rgb]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pcd(bytes(20)), "ends early"),
        (pcd(b"\1" * 36), "more rows"),
        (pcd(b"1 2 3\n4 5 6\n7 8 9\n", data="ascii"), "more rows .* line 14"),
        (pcd(bytes(24)).replace(b"POINTS 2", b"POINTS 3"), "WIDTH x HEIGHT"),
        (pcd(bytes(24), sizes="4 4"), "2 entries in SIZE"),
        (pcd(bytes(24), types="F F Q"), "unknown type"),
        (pcd(bytes(24), counts="1 1 99999999"), "limit"),
        (pcd(struct.pack("<II", 2, 12 * 10**8) + b"ab", width=10**8, data="binary_compressed"), "another size"),
        (pcd(struct.pack("<II", 3, 24) + b"\xff\xff\xff", data="binary_compressed"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("name", ["binary", "compressed"])
def test_two_files_in_one_are_refused(name, ascii):
    data = written(read(FAULTS / "normals.pcd" if name == "compressed" else pcd(bytes(24))), ascii=ascii)
    assert len(read(data + bytes(4000)))  # PCL pads to a page
    with pytest.raises(InputError, match="more rows than the header counts"):
        read(data + data)


def test_compressed_points_under_a_count_of_zero_are_refused():
    with pytest.raises(InputError, match="after its 0 points"):
        read(FAULTS / "count_zero.pcd")


def test_fuzzed_compressed_data_is_refused_or_has_its_points():
    cloud = read(pcd(b"", width=0, data="binary_compressed"))
    data = written(PointCloud(np.arange(90, dtype="<f4").view(cloud.points.dtype), cloud.source))
    rng, counts = random.Random(0), set()
    for _ in range(1500):
        with suppress(InputError):
            counts.add(len(read(mutated(data, rng))))
    assert counts == {30}


def test_colour_is_packed_for_pcd_and_unpacked_for_ply():
    cloud = scan_cloud(50)
    as_pcd = written(cloud, format="pcd")
    packed = pypcd4.PointCloud.from_fileobj(io.BytesIO(as_pcd)).pc_data["rgb"]
    np.testing.assert_array_equal(pypcd4.PointCloud.decode_rgb(packed), cloud.rgb)
    back = read(written(read(as_pcd), format="ply"))
    assert_same(np.array(back.points[list(cloud.points.dtype.names)], cloud.points.dtype), cloud.points)


def test_conversion_keeps_comments_and_names_what_it_leaves_out():
    file = io.BytesIO()
    notes = write(file, read(pcd(bytes(48), height=2)), format="ply")
    assert notes == ["left out, as PLY cannot hold it: the 2 x 2 grid, the viewpoint"]
    assert b"\ncomment made by a test\n" in file.getvalue()
    assert "1 camera rows" in write(io.BytesIO(), read(INPUTS / "pcl_camera_ascii.ply"), format="pcd")[0]


def test_a_published_kinect_frame(shared):
    path = shared / "native/kinect_desk.pcd"
    back = pypcd4.PointCloud.from_fileobj(io.BytesIO(written(read(path))))
    original = pypcd4.PointCloud.from_path(path)
    assert back.metadata == original.metadata
    assert_same(back.pc_data, original.pc_data)
