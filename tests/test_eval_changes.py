"""`evaluate` names what differs between two clouds, and nothing else."""

import math

import laspy
import numpy as np
import pytest
from conftest import INPUTS, scan_cloud, voxel_cloud
from file_helpers import written

import pcacodec
from pcacodec import InputError, OptionError, PointCloud, evaluate

RGB = ["red", "green", "blue"]
READABLE_INPUTS = sorted(path for path in INPUTS.glob("*.ply") if not path.name.startswith("refuse"))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("pcacodec.evaluation.inputs.CHUNK_POINTS", 700)
    monkeypatch.setattr("pcacodec.evaluation.slabs.SLAB_POINTS", 300)


def labelled(duplicates=False):
    """Rows 0 and 1 differ in every property, but share a position if there are duplicates."""
    cloud, rng = scan_cloud(), np.random.default_rng(2)
    rows = np.arange(len(cloud))
    time = np.where(rows % 7 == 6, np.nan, rng.random(len(cloud)))
    xyz = cloud.xyz[rows // 2] if duplicates else cloud.xyz
    return PointCloud.from_arrays(xyz, cloud.rgb, label=(rows % 5).astype("u1"), time=time, serial=rows + 2**60)


def edited(cloud, shuffle=False, **columns):
    points = cloud.points.copy()
    for name, values in columns.items():
        points[name] = values
    return PointCloud(np.random.default_rng(3).permutation(points) if shuffle else points, cloud.source)


def swapped(values):
    return values[np.r_[1, 0, 2 : len(values)]]


def noisy(cloud):
    rng = np.random.default_rng(4)
    return {name: cloud.points[name] + rng.integers(-3, 4, len(cloud)) for name in RGB}


def verdict(*clouds, **options):
    quality = evaluate(*clouds, **options)
    return quality.changed, quality.same_order


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("duplicates", [False, True])
class TestOneThingAtATime:
    def test_nothing(self, duplicates, shuffle):
        cloud = labelled(duplicates)
        quality = evaluate(cloud, edited(cloud, shuffle))
        assert quality.differences == (["order"] if shuffle else [])
        assert (quality.changed, quality.same_positions, quality.psnr_y) == ([], True, math.inf)

    @pytest.mark.parametrize("name", labelled().points.dtype.names)
    def test_the_last_bit_of_one_value(self, name, duplicates, shuffle):
        cloud = labelled(duplicates)
        values = cloud.points[name].copy()
        values.view(f"u{values.itemsize}")[6] ^= 1
        assert verdict(cloud, edited(cloud, shuffle, **{name: values})) == ([name], not shuffle)

    @pytest.mark.parametrize("name", ["label", "time", "serial"])
    def test_two_points_trade_a_value_beside_lossy_colour(self, name, duplicates, shuffle):
        cloud = labelled(duplicates)
        decoded = edited(cloud, shuffle, **noisy(cloud), **{name: swapped(cloud.points[name])})
        assert verdict(cloud, decoded) == ([name, *RGB], not shuffle)

    def test_rounded_positions_with_lossy_colour_and_nothing_else(self, duplicates, shuffle):
        cloud = PointCloud.from_arrays(labelled(duplicates).xyz, labelled().rgb)
        rounded = {axis: cloud.points[axis].round(1) for axis in "xyz"}
        assert verdict(cloud, edited(cloud, shuffle, **rounded, **noisy(cloud))) == ([*"xyz", *RGB], not shuffle)


def test_two_points_trade_a_coordinate():
    cloud = labelled()
    for shuffle in (False, True):
        assert verdict(cloud, edited(cloud, shuffle, y=swapped(cloud.points["y"]))) == (["y"], not shuffle)


def test_what_is_not_named_has_come_back_whatever_the_damage():
    def points(cloud, names):
        return sorted(zip(*(cloud.points[name].tolist() for name in names), strict=True))

    rng = np.random.default_rng(5)
    for _ in range(300):
        xyz, rgb, (a, b) = rng.integers(2, size=(8, 3)), rng.integers(2, size=(8, 3)), rng.integers(3, size=(2, 8))
        cloud = PointCloud.from_arrays(xyz, rgb.astype("u1"), a=a, b=b)
        names, moves = cloud.points.dtype.names, rng.permutation(8)
        moved = {name: cloud.points[name][moves] for name in rng.choice(names, rng.integers(1, 8))}
        decoded = edited(cloud, shuffle=rng.random() < 0.3, **moved)
        quality = evaluate(cloud, decoded)
        kept = [name for name in names if name not in quality.changed]
        assert points(cloud, kept) == points(decoded, kept)
        assert bool(quality.changed) == (points(cloud, names) != points(decoded, names))
        assert quality.same_positions == (points(cloud, "xyz") == points(decoded, "xyz"))
        assert bool(quality.differences) == (cloud.points.tobytes() != decoded.points.tobytes())


def test_points_that_trade_positions_have_lost_their_values():
    cloud = labelled()
    decoded = edited(cloud, **{axis: swapped(cloud.points[axis]) for axis in "xyz"})
    assert evaluate(cloud, decoded).changed == ["label", "time", "serial", *RGB]


def test_duplicates_that_trade_rows_are_in_another_order():
    cloud = labelled(duplicates=True)
    assert verdict(cloud, PointCloud(swapped(edited(cloud, **noisy(cloud)).points))) == (RGB, False)
    bare = PointCloud.from_arrays(cloud.xyz, np.vstack([np.uint8([[20] * 3, [230] * 3]), cloud.rgb[2:]]))
    lossy = edited(bare, **noisy(bare))
    assert verdict(bare, lossy) == (RGB, True)
    assert verdict(bare, PointCloud(swapped(lossy.points))) == (RGB, False)


@pytest.mark.parametrize("cell", [2, 8, 100])
@pytest.mark.parametrize("rate", [1, 6])
def test_coding_noise_among_duplicates_is_no_change_of_order(cell, rate):
    cloud = PointCloud.from_arrays(voxel_cloud().xyz // cell, voxel_cloud().rgb)
    decoded = pcacodec.decode(pcacodec.encode(cloud, rate=rate, keep_order=True))
    quality = evaluate(cloud, decoded)
    errors = (cloud.rgb.astype(float) - decoded.rgb) @ [0.2126, 0.7152, 0.0722]
    assert quality.same_order
    assert quality.psnr_y_per_point == pytest.approx(10 * math.log10(255**2 / np.mean(errors**2)))


def test_missing_extra_and_retyped_properties():
    cloud = labelled()
    decoded = PointCloud.from_arrays(cloud.xyz, label=cloud.points["label"].astype("i4"), new=cloud.points["time"])
    quality = evaluate(cloud, decoded, ignore="time")
    assert quality.changed == ["label", *RGB, "time", "serial", "new"]
    assert (quality.same_positions, quality.same_order) == (True, True)
    assert quality.differences == [
        "missing properties (red, green, blue, serial)",
        "extra properties (new)",
        "types or names (label)",
    ]


def test_a_lost_duplicate_cannot_be_ignored():
    cloud = PointCloud.from_arrays(np.zeros((3, 3)))
    with pytest.raises(InputError, match=r"point count \(3 became 2\)"):
        evaluate(cloud, PointCloud(cloud.points[:2]), exact=True, ignore="x,y,z,order")


def test_exact_heeds_all_that_is_not_ignored():
    cloud = labelled(duplicates=True)
    decoded = edited(cloud, True, **{name: swapped(cloud.points[name]) for name in RGB})
    assert set(evaluate(cloud, decoded, exact=True, ignore=["color", "order"]).changed) <= set(RGB)
    with pytest.raises(InputError, match=r"differ in order$"):
        evaluate(cloud, decoded, exact=True, ignore="colour")
    with pytest.raises(OptionError, match="lable"):
        evaluate(cloud, decoded, ignore="lable")


@pytest.mark.parametrize("path", READABLE_INPUTS, ids=lambda path: path.stem)
def test_a_lossless_stream_is_exact(path):
    stream = pcacodec.encode(pcacodec.read(path), lossless=True, keep_order=True)
    assert evaluate(path, stream).differences == []


def test_an_attributes_only_stream_takes_the_reference_as_geometry():
    cloud = labelled()
    quality = evaluate(cloud, pcacodec.encode(cloud, attributes_only=True), ignore="order")
    assert (quality.changed, list(quality.weights)) == (RGB, ["colour"])


@pytest.mark.parametrize("format", ["pcd", "las", "laz"])
@pytest.mark.parametrize("name", ["duplicates", "intensity", "alpha_varying", "utm_double_binary", "colourless"])
def test_a_conversion_changes_no_value(name, format):
    cloud = pcacodec.read(INPUTS / f"{name}.ply")
    if name == "utm_double_binary":
        cloud = edited(cloud, **{axis: cloud.points[axis].round(3) for axis in "xyz"})
    assert verdict(cloud, written(cloud, format=format)) == ([], True)
    assert verdict(cloud, written(edited(cloud, z=cloud.points["z"] + 1), format=format)) == (["z"], True)


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_the_shift_of_a_portable_file_is_added_back(format):
    cloud = PointCloud.from_arrays(scan_cloud().xyz + np.array([5e5, -4e6, 0]), scan_cloud().rgb)
    quality = evaluate(cloud, written(cloud, format=format, portable=True))
    assert (quality.psnr_y, quality.same_order) == (math.inf, True)


@pytest.mark.parametrize("white", [1023, 4095])
def test_las_conventions_change_no_value(white):
    cloud, rng = voxel_cloud(), np.random.default_rng(0)
    angles = rng.integers(-90, 91, len(cloud)).astype("i1")
    deep = PointCloud.from_arrays(cloud.xyz, rng.integers(0, white, (len(cloud), 3), "u2"), scan_angle_rank=angles)
    assert evaluate(deep, written(deep, format="las")).differences == []


def test_alpha_may_change_depth_with_the_format():
    cloud = voxel_cloud()
    floats = PointCloud.from_arrays(cloud.xyz, cloud.rgb / np.float32(255), alpha=cloud.rgb[:, 0] / np.float32(255))
    assert evaluate(floats, written(floats, format="pcd")).differences == []


def test_an_integer_that_a_double_rounds_is_changed():
    cloud = labelled()
    doubles = cloud.points.astype(
        [(name, "f8" if name == "serial" else kind) for name, kind in cloud.points.dtype.descr]
    )
    assert evaluate(cloud, written(PointCloud(doubles), format="pcd")).changed == ["serial"]


class TestLas:
    @pytest.fixture
    def survey(self, tmp_path):
        cloud, header = scan_cloud(), laspy.LasHeader(point_format=3)
        header.scales, header.offsets = [0.001] * 3, [500_000, 4_000_000, 0]
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "WKT", b"LOCAL_CS[]\0"))
        data = laspy.LasData(header)
        data.xyz = cloud.xyz * 100 + header.offsets
        data.red, data.green, data.blue = cloud.rgb.T * np.uint16(256)
        data.intensity, data.gps_time = cloud.points["intensity"], np.arange(len(cloud)) / 7
        data.classification, data.withheld = np.arange(len(cloud)) % 9, np.arange(len(cloud)) % 2
        data.write(tmp_path / "a.laz")
        return data

    def differences(self, survey, folder):
        survey.write(folder / "b.las")
        return evaluate(folder / "a.laz", folder / "b.las").differences

    def test_compression_is_no_difference(self, survey, tmp_path):
        assert self.differences(survey, tmp_path) == []

    def test_fields_have_their_users_names(self, survey, tmp_path):
        survey.intensity = survey.gps_time = survey.classification = np.zeros(len(survey), np.uint8)
        assert self.differences(survey, tmp_path) == ["values (intensity, classification, gps_time)"]

    def test_positions_are_in_world_units(self, survey, tmp_path):
        survey.change_scaling(scales=[0.0005] * 3, offsets=[499_900.1, 4_000_123, -7])
        assert self.differences(survey, tmp_path) == ["metadata (the scales and offsets)"]
        survey.X[5] += 1
        assert self.differences(survey, tmp_path)[0] == "positions (x)"

    def test_another_colour_depth_is_a_change(self, survey, tmp_path):
        survey.red, survey.green, survey.blue = survey.red // 256, survey.green // 256, survey.blue // 256
        assert self.differences(survey, tmp_path) == ["types or names (red, green, blue)"]

    def test_metadata(self, survey, tmp_path):
        survey.header.vlrs.clear()
        survey.header.file_source_id = 7
        assert self.differences(survey, tmp_path) == ["metadata (the LAS header, the coordinate system)"]

    @pytest.mark.parametrize("format", ["ply", "pcd"])
    def test_another_format_loses_only_the_coordinate_system(self, survey, tmp_path, format):
        converted = written(pcacodec.read(tmp_path / "a.laz"), format=format)
        assert evaluate(tmp_path / "a.laz", converted).differences == ["metadata (the coordinate system)"]


def test_a_spatial_index_is_no_metadata():
    path = INPUTS.parent / "faults/appended_index.laz"
    for format in ("laz", "ply"):
        assert evaluate(path, written(pcacodec.read(path), format=format)).differences == []


def test_arrays_are_taken_as_encode_takes_them():
    cloud = labelled()
    assert verdict(cloud.xyz, cloud.xyz[::-1]) == ([], False)
    assert verdict(cloud.points, cloud) == ([], True)
    with pytest.raises(InputError, match="from_arrays"):
        evaluate(cloud, [1, 2, 3])


def test_comments_and_other_elements_count_but_not_the_encoding():
    path = INPUTS / "element_before_vertex.ply"
    cloud = pcacodec.read(path)
    assert evaluate(path, written(cloud, ascii=True)).same_metadata
    commented = path.read_bytes().replace(b"element", b"comment new\nelement", 1)
    assert evaluate(path, commented).differences == ["metadata (the comments)"]
    assert "the other elements" in evaluate(path, PointCloud(cloud.points)).differences[0]
