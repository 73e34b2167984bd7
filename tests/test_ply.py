import csv
import io
import os
import random
import threading

import numpy as np
import plyfile
import pytest
from conftest import INPUTS, scan_cloud
from file_helpers import assert_same, mutated, written, written_with_notes

import pcacodec
from pcacodec.cloud import PointCloud
from pcacodec.colour.scale import fit_scale
from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.formats import read, read_chunks, write, write_chunks

with open(INPUTS / "EXPECTED.tsv", encoding="utf-8", newline="") as listing:
    EXPECTED = list(csv.DictReader(listing, delimiter="\t"))
READABLE = {row["file"]: row for row in EXPECTED if row["expect"] == "roundtrip"}
CAUSES = {
    "mesh": "mesh .* faces",
    "gaussian_splat": "Gaussian splat",
    "vertex_list_property": "list property view_indices",
    "truncated_binary": "ends early",
    "count_too_large": "counts 4000000000 .* at most 240",
    "no_end_header": "line 10: .*end_header",
    "not_a_ply": "not a PLY file",
    "empty_file": "empty file",
    "git_lfs_pointer": "Git LFS pointer",
    "unknown_type": "line 5: unknown type 'real'",
    "missing_z": "no z property",
    "duplicate_property": "line 9: duplicate property red",
    "colour_300_under_uchar": "line 111: red '300' is out of range for uchar",
    "more_rows_than_count": "more rows than the header counts: line 211",
}
XYZ = "property float x\nproperty float y\nproperty float z\n"
RANGE_GRID = (
    f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}element range_grid 3\ncomment a grid\n"
    "property list uchar int vertex_indices\nproperty float weight\nend_header\n"
    "1 2 3\n4 5 6\n1 0 0.5\n0 1.5\n2 1 -7 2.5\n"
).encode()


def truth(name):
    return np.load((INPUTS / name).with_suffix(".npy"))


def text_ply(body, properties=XYZ, count=None):
    count = len(body.strip().splitlines()) if count is None else count
    return f"ply\nformat ascii 1.0\nelement vertex {count}\n{properties}end_header\n{body}".encode()


@pytest.mark.parametrize("name", READABLE)
def test_sample_is_read_and_written_exactly(name):
    cloud, expected = read(INPUTS / name), READABLE[name]
    assert_same(cloud.points, truth(name))
    assert (",".join(dict.fromkeys(name.split()[0] for name in cloud.roles.colour)) or "-") == expected["colour"]
    if cloud.rgb is not None:
        shifted = name == "pdal_las_fields.ply"  # 8-bit colour times 256, whose white is not the type's
        assert fit_scale(cloud.rgb).peak == (255 * 256 if shifted else float(expected["colour_peak"]))
    again = read(written(cloud))
    assert_same(again.points, truth(name))
    assert (again.source, again.ordered) == (cloud.source, cloud.ordered)
    assert read(written(cloud, ascii=True)).points.tobytes() == truth(name).tobytes()


@pytest.mark.parametrize("name", [row["file"] for row in EXPECTED if row["expect"] == "refuse"])
def test_sample_is_refused_by_name_and_cause(name):
    with pytest.raises(InputError, match=f"{name}: .*{CAUSES[name[len('refuse_') : -len('.ply')]]}"):
        read(INPUTS / name)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize(
    "name", ["pcl_camera_ascii.ply", "element_before_vertex.ply", "cloudcompare_scalar_fields.ply"]
)
def test_plyfile_finds_the_same_elements_and_comments(name, ascii):
    original = plyfile.PlyData.read(INPUTS / name)
    cloud = read(INPUTS / name)
    back = plyfile.PlyData.read(io.BytesIO(written(cloud, ascii=ascii)))
    assert (back.comments, back.obj_info, back.text) == (original.comments, original.obj_info, ascii)
    assert [(e.name, e.data.tobytes()) for e in back] == [(e.name, e.data.tobytes()) for e in original]
    assert cloud.ordered == (sum(len(element) > 0 for element in original) > 1)


@pytest.mark.filterwarnings("ignore:loadtxt")  # plyfile, on an empty list
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_lists_in_other_elements_survive(byte_order):
    other = plyfile.PlyData.read(io.BytesIO(RANGE_GRID))
    other.text, other.byte_order, binary = False, byte_order, io.BytesIO()
    other.write(binary)
    data = binary.getvalue()
    if byte_order == ">":  # plyfile leaves the scalars of an element with lists in the machine's order
        for weight in np.float32([0.5, 1.5, 2.5]):
            data = data.replace(weight.tobytes(), weight.byteswap().tobytes())
    assert read(data).source == read(RANGE_GRID).source
    assert written(read(data), ascii=True) == RANGE_GRID


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r", b" \t\r\r\n"])
@pytest.mark.parametrize("ascii", [False, True])
def test_any_line_ending(line_end, ascii):
    cloud = scan_cloud(20)
    cloud.points["x"][0] = np.frombuffer(b"\n\r\n\x3f", "<f4")[0]  # the body begins with line ends
    head, mark, body = written(cloud, ascii=ascii).partition(b"end_header\n")
    data = (head + mark).replace(b"\n", line_end) + (body.replace(b"\n", line_end) if ascii else body)
    assert_same(read(data).points, cloud.points)


@pytest.mark.parametrize("encoding", ["cp1252", "shift_jis", "utf-8"])
def test_comments_and_names_in_any_encoding(encoding):
    data = written(scan_cloud(3)).replace(b"element", "comment 20 °C … \nelement".encode(encoding))
    data = data.replace(b"intensity", "angle°".encode(encoding))
    assert written(read(data)) == data


def test_padding_is_ignored_but_surplus_or_shifted_rows_are_refused():
    cloud = scan_cloud(5)
    cloud.points["intensity"] = 7
    data = written(cloud)
    for padding in (b"\r\n", b"\0" * 7, b"\n\x1a"):
        assert_same(read(data + padding).points, cloud.points)
    for surplus in (cloud.points[:1].tobytes(), bytes(cloud.points.itemsize)):
        with pytest.raises(InputError, match="more rows"):
            read(data + surplus)
    with pytest.raises(InputError, match="blank line follows end_header"):
        read(data.replace(b"end_header\n", b"end_header\n\n"))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("0.123456789012 0 0\n5 5 5\n", np.float32),  # digits are lost, but no point moves by a millionth
        ("512308.406 0 0\n512310.5 1 1\n", np.float32),  # these are float32's own digits
        ("512308.4 0 0\n512310.5 1 1\n", np.float32),
        ("512308.400 0 0\n512310.500 1 1\n", np.float64),
        ("16777217 0 0\nnan 0 0\n16777219 1 1\n", np.float64),
        ("1e39 0 0\n", np.float64),
    ],
)
def test_text_positions_widen_only_when_float_loses_real_digits(body, kind):
    xyz = read(text_ply(body)).xyz
    assert xyz.dtype == kind
    np.testing.assert_array_equal(xyz, np.loadtxt(io.StringIO(body), ndmin=2).astype(kind))


def test_spellings_of_numbers():
    xyz = read(text_ply("+1. .5 -2E-1\n\n1.#INF -1.#IND00 -nan(ind)\n-Infinity NaN 1e-60\n", count=3)).xyz
    np.testing.assert_array_equal(xyz, np.float32([[1, 0.5, -0.2], [np.inf, np.nan, np.nan], [-np.inf, np.nan, 0]]))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 2 3 4\n1 2 3\n1 2 3 4\n", "line 10: 3 blank-separated values"),
        ("1 2 3 4\n1 2 3 4 5\n1 2 3 4\n", "line 10: 5 blank-separated values"),
        ("1,2,3,4\n" * 3, "line 9: 1 blank-separated values in '1,2,3,4'"),
        ("1 2 3 4\n1 2", "ends early .* counts 3 vertex rows, but there are 1"),
        ("1 2 3 4.5\n" * 3, "line 9: red '4.5' is not a whole number"),
        ("1 2 3 -1\n" * 3, "line 9: red '-1' is out of range"),
        ("1.5 2 3 1,000\n" * 3, "line 9: red '1,000' has a comma"),
        ("1 2 1_0 4\n" * 3, "line 9: z '1_0' is not a number"),
    ],
)
def test_bad_text_rows_are_refused_with_their_line(body, cause):
    with pytest.raises(InputError, match=cause):
        read(text_ply(body, XYZ + "property uchar red\n", count=3))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_random_bits_of_every_type_survive_text(format, seed):
    dtype = np.dtype([("x", "f4"), ("y", "f8"), ("z", "i8")] + [(code, code) for code in np.typecodes["Integer"][:3]])
    dtype = np.dtype(dtype.descr + [(code, code) for code in ("u1", "u2", "u4", "u8", "f4", "f8")])
    rng = np.random.default_rng(seed)
    points = np.frombuffer(rng.bytes(3000 * dtype.itemsize), dtype).copy()
    points["f8"] = rng.normal(size=len(points)) * 10.0 ** rng.integers(-8, 18, len(points))
    for name in ("x", "y", "f4"):
        points[name][np.isnan(points[name])] = -0.0
    data = written(PointCloud(points), ascii=True, format=format)
    assert_same(read(data).points, points)
    assert_same(np.loadtxt(data.splitlines()[-len(points) :], dtype), points)


@pytest.mark.parametrize(
    "data",
    [
        b"ply\nformat ascii 1.0\n" + b"comment padding\n" * 70_000,
        text_ply("", XYZ + "".join(f"property uchar p{number}\n" for number in range(1022))),
        text_ply("", count=2**40 + 1),
        text_ply("", XYZ + "element edge 999999999\nproperty int a\n"),
        text_ply("", XYZ + "element grid 9999999\nproperty list uchar int a\n"),
    ],
    ids=["header", "properties", "points", "other elements", "list rows"],
)
def test_limits(data):
    with pytest.raises(InputError, match="the limit of"):
        read(data)


def test_a_false_count_takes_no_memory():
    with pytest.raises(InputError, match="ends early"):
        read(text_ply("1 2 3\n", count=2**40))


def test_chunks_repeat_and_stream_to_a_writer(tmp_path):
    expected = truth("plain_binary_be.ply")
    with read_chunks(INPUTS / "plain_binary_be.ply", 100) as cloud:
        assert [len(chunk) for chunk in cloud.chunks] == [100, 100, 40]
        write_chunks(tmp_path / "OUT.PLY", type(cloud)(cloud.dtype, None, iter(cloud.chunks)))
    assert_same(read(tmp_path / "OUT.PLY").points, expected)


@pytest.mark.parametrize("format", ["ply", "pcd", "laz"])
def test_a_pipe_is_read_by_its_content(format):
    data = written(read(INPUTS / "plain_ascii.ply"), format=format)
    outlet, inlet = os.pipe()
    threading.Thread(target=lambda: (os.write(inlet, data), os.close(inlet))).start()
    with open(outlet, "rb") as pipe:
        assert_same(read(pipe).points, read(data).points)


def test_refused_output_leaves_the_old_file(tmp_path):
    path = tmp_path / "old.ply"
    path.write_bytes(b"old")
    with pytest.raises(OutputError, match="one word"):
        write(path, PointCloud.from_arrays(np.zeros((1, 3)), **{"a\nend_header": np.zeros(1)}))
    with pytest.raises(OutputError, match="cannot tell the format"):
        write(tmp_path / "cloud.xyz", scan_cloud(1))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_fuzzed_files_are_refused_or_read_consistently(format, ascii):
    rng = random.Random(format + str(ascii))
    samples = [written(cloud, format=format, ascii=ascii) for cloud in (scan_cloud(8), read(RANGE_GRID))]
    refused = 0
    for _ in range(rounds := int(os.environ.get("FUZZ_ROUNDS", "1500"))):
        try:
            cloud = read(mutated(rng.choice(samples), rng))
            data = written(cloud)
        except PcacodecError as error:
            assert "\n" not in str(error)
            refused += 1
        else:
            assert_same(read(data).points, cloud.points)
    assert 0 < refused < rounds


def parts_of(cloud):
    """Every way to come by some of a cloud's points."""
    stream = pcacodec.encode(cloud)
    return [
        PointCloud(cloud.points[:-1], cloud.source),
        pcacodec.decode(stream, box=[*cloud.xyz.min(0), np.median(cloud.xyz[:, 0]), np.inf, np.inf]),
        pcacodec.decode(stream, level=21),
    ]


def test_a_part_of_a_pcl_file_has_its_own_size():
    cloud = read(INPUTS / "pcl_camera_ascii.ply")
    for part in parts_of(cloud):
        data, notes = written_with_notes(part)
        (camera,) = plyfile.PlyData.read(io.BytesIO(data))["camera"]
        assert (camera["viewportx"], camera["viewporty"], camera["x_axisx"]) == (len(part), 1, 1)
        assert "camera" in notes


@pytest.mark.parametrize(
    ("element", "row"),
    [
        ("element edge 1\nproperty int vertex1\nproperty int vertex2\n", "0 1\n"),
        ("element link 1\nproperty list uchar int ends\n", "2 0 1\n"),
        ("element quality 4\nproperty float value\n", "1\n2\n3\n4\n"),
    ],
)
def test_a_part_drops_what_refers_to_vertices(element, row):
    station = "element station 1\nproperty uchar id\nobj_info num_cols 2\nobj_info num_rows 2\ncomment stays\n"
    cloud = read(text_ply("0 0 0\n1 1 1\n2 2 2\n3 3 3\n" + row + "7\n", XYZ + element + station, count=4))
    assert written_with_notes(PointCloud(cloud.points, cloud.source)) == (written(cloud), "")
    for part in parts_of(cloud):
        data, notes = written_with_notes(part)
        back = plyfile.PlyData.read(io.BytesIO(data))
        assert [(item.name, len(item)) for item in back] == [("vertex", len(part)), ("station", 1)]
        assert back["station"]["id"].tolist() == [7]
        assert b"num_cols" not in data
        assert b"comment stays" in data
        assert element.split()[1] in notes
