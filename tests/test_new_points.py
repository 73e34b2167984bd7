"""Metadata for points that stand for a whole cloud, and are not its own."""

import io

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from conftest import FAULTS, INPUTS
from file_helpers import las_file, written_with_notes

import pcacodec
from pcacodec import formats
from pcacodec.cloud import ChunkedCloud, PointCloud

VERTICES = "element vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
ROWS = "0 0 0\n0 1 0\n1 0 0\n1 1 0\n"
CAMERA = "element camera 1\nproperty int viewportx\nproperty int viewporty\n"


def ply(before="", after="", rows=""):
    return f"ply\nformat ascii 1.0\n{before}{VERTICES}{after}end_header\n{ROWS}{rows}".encode()


def pcd(width, height):
    return f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {width}\nHEIGHT {height}\nDATA ascii\n{ROWS}".encode()


def rewritten(cloud, points):
    file, notes = written_with_notes(PointCloud(points, formats.for_new_points(ChunkedCloud.of(cloud), len(points))))
    assert not notes
    return io.BytesIO(file)


@pytest.mark.parametrize(
    ("source", "depends"),
    [
        (ply(), False),
        (ply("comment hello\n"), False),
        (ply(after=CAMERA, rows="4 1\n"), False),
        (ply(after=CAMERA, rows="640 480\n"), False),
        (ply(after=CAMERA, rows="2 2\n"), True),
        (ply("obj_info num_cols 4\nobj_info num_rows 1\n"), False),
        (ply("obj_info num_cols 2\nobj_info num_rows 2\n"), True),
        (ply(after="element edge 1\nproperty int vertex1\nproperty int vertex2\n", rows="0 3\n"), True),
        (INPUTS / "meshlab_alpha_empty_face.ply", False),
        (pcd(4, 1), False),
        (pcd(2, 2), True),
        (FAULTS / "las_1_5.laz", False),
        (FAULTS / "waveform_format_4.laz", True),
    ],
    ids=lambda value: "text" if isinstance(value, bytes) else None,
)
def test_only_grids_references_and_waveforms_depend_on_the_rows(source, depends):
    assert formats.depends_on_rows(ChunkedCloud.of(pcacodec.read(source))) == depends


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("count", [100, 300, 450])
def test_a_las_header_counts_and_bounds_the_new_points(point_format, count):
    cloud = pcacodec.read(las_file(point_format))
    points = np.resize(cloud.points, count)
    points["X"] //= 2
    las = laspy.read(rewritten(cloud, points))
    assert las.header.point_count == count
    assert np.array_equal([las.header.mins, las.header.maxs], [las.xyz.min(0), las.xyz.max(0)])
    assert las.header.number_of_points_by_return[0] == np.sum(las.return_number == 1)


def test_pcl_is_told_the_new_width():
    cloud = pcacodec.read(ply(after=CAMERA, rows="4 1\n"))
    assert plyfile.PlyData.read(rewritten(cloud, cloud.points[:3]))["camera"].data.tolist() == [(3, 1)]
    cloud = pcacodec.read(pcd(4, 1))
    assert pypcd4.PointCloud.from_fileobj(rewritten(cloud, cloud.points[:3])).metadata.width == 3
