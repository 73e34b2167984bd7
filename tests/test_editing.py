"""`drop` and `round`."""

import io
from fractions import Fraction

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from conftest import FAULTS, INPUTS, scan_cloud
from file_helpers import las_file, records_by_laszip, written

import pcacodec
from pcacodec.cloud import PointCloud
from pcacodec.errors import OptionError


def encoded(source, **options):
    stream = io.BytesIO()
    summary = pcacodec.encode_file(source, stream, **options)
    return stream.getvalue(), "\n".join(note for note in summary.notes if "LAS" in note)


def back(source, **options):
    return pcacodec.decode(encoded(source, lossless=True, **options)[0])


def with_property(values):
    return PointCloud.from_arrays(np.arange(3 * len(values), dtype="f4").reshape(-1, 3), value=values)


@pytest.mark.parametrize(
    ("file", "drop", "left"),
    [
        ("intensity.ply", ["INTENSITY"], "x y z red green blue"),
        ("normals_ascii.ply", ["normals"], "x y z red green blue"),
        ("normals_ascii.ply", ["nx,ny", "colour"], "x y z nz"),
        ("colour_r_g_b.ply", ["r", "green", "B"], "x y z"),
        ("pcl_packed_rgb_float.ply", ["rgb"], "x y z"),
        ("pcl_packed_rgba_uint.ply", ["color"], "x y z"),
    ],
)
def test_dropped_properties_are_gone_and_the_rest_is_exact(file, drop, left):
    source = pcacodec.read(INPUTS / file)
    vertices = plyfile.PlyData.read(io.BytesIO(written(back(source, drop=drop))))["vertex"].data
    assert vertices.dtype.names == tuple(left.split())
    assert all(np.array_equal(vertices[name], source.points[name]) for name in left.split())


def test_a_pcd_loses_the_fields_and_keeps_the_rest():
    source = pcacodec.read(FAULTS / "normals.pcd")
    theirs = pypcd4.PointCloud.from_fileobj(io.BytesIO(written(back(source, drop=["normals"]))))
    assert theirs.fields == tuple(name for name in source.points.dtype.names if not name.startswith("normal"))
    assert np.array_equal(theirs.pc_data["z"], source.points["z"])


def test_a_field_of_several_values_has_one_name():
    zeros = np.zeros(4, "f4")
    cloud = PointCloud.from_arrays(np.eye(4, 3), **{"fpfh[0]": zeros, "fpfh[1]": zeros, "kept": zeros})
    assert back(cloud, drop=["fpfh"]).points.dtype.names == ("x", "y", "z", "kept")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["intensty"]}, "'intensty', which is no property.*red, green, blue, intensity$"),
        ({"round": {"normals": 0.1}}, "'normals', which is no property"),
        ({"drop": ["Z"]}, "`precision`"),
        ({"round": {"x": 0.1}}, "`precision`"),
        ({"drop": ["red"]}, "part of the colour"),
        ({"round": {"red": 4}}, "only with `lossless`"),
        ({"drop": ["intensity"], "round": {"Intensity": 4}}, "both name intensity"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(OptionError, match=message):
        encoded(scan_cloud(50), **options)


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_floats_come_back_as_the_decimals_that_a_person_would_write(kind):
    values = np.array([0.0712, 0.289, -0.001, -1.1349, 57.0051, np.nan, -np.inf, 3e38], kind)
    expected = np.array([0.07, 0.29, 0.0, -1.13, 57.01, np.nan, -np.inf, 3e38], kind)
    assert back(with_property(values), round={"value": 0.01}).points["value"].tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("step", [0.3, 2.5, 10, 16, 1000, 1e30])
def test_integers_go_to_the_nearest_multiple_or_to_the_end_of_their_type(kind, step):
    limits, whole = np.iinfo(kind), min(max(int(step), 1), 2**61)
    values = np.random.default_rng(0).integers(limits.min, limits.max, 200, kind, endpoint=True)
    values[:2] = limits.min, limits.max
    multiples = [(Fraction(value, whole) + Fraction(1, 2)) // 1 * whole for value in values.tolist()]
    expected = [min(max(multiple, limits.min), limits.max) for multiple in multiples]
    assert back(with_property(values), round={"value": step}).points["value"].tolist() == expected


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("step", [0.01, 0.025, 1 / 127, 2**-7, 1 / 3])
def test_rounded_noise_costs_no_more_than_its_steps(kind, step):
    values = np.random.default_rng(1).uniform(-1, 1, 5000).astype(kind)
    cloud = with_property(values)
    stream, _ = encoded(cloud, lossless=True, round={"value": step})
    assert np.abs(pcacodec.decode(stream).points["value"] - values).max() <= step / 2 + 1e-7
    bits = 8 * (len(stream) - len(encoded(cloud, lossless=True, drop=["value"])[0])) / len(values)
    assert bits < np.log2(2 / step) + 0.6


def test_packed_colour_is_rounded_by_channel():
    source = pcacodec.read(INPUTS / "pcl_packed_rgb_float.ply")
    assert np.array_equal(back(source, round={"rgb": 5}).rgb, np.rint(source.rgb / 5) * 5)


@pytest.mark.parametrize(
    ("point_format", "drop", "new_format", "blank"),
    [
        (3, ["gps_time"], 2, []),
        (3, ["colour", "GpsTime"], 0, []),
        (1, ["intensity", "classification"], 1, ["intensity", "classification"]),
        (7, ["gps_time", "rgb"], 6, ["gps_time"]),
        (8, ["nir", "pulse_width"], 7, []),
        (8, ["colour"], 8, ["red", "green", "blue"]),
        (10, ["colour", "nir", "x_t"], 9, ["x_t"]),
    ],
)
def test_las_takes_a_smaller_point_format_or_blanks_the_field(point_format, drop, new_format, blank):
    data = las_file(point_format)
    stream, notes = encoded(data, lossless=True, drop=drop)
    file = written(pcacodec.decode(stream))
    old, new = laspy.read(io.BytesIO(data)), laspy.read(io.BytesIO(file))
    assert new.point_format.id == new_format
    assert ("pulse width" in new.point_format.dimension_names) == ("pulse_width" not in drop)
    assert notes == (f"this LAS file must have {', '.join(blank)}, so only the values are dropped" if blank else "")
    for name in new.point_format.dimension_names:
        assert np.array_equal(new[name], np.zeros(len(old)) if name in blank else old[name]), name
    assert records_by_laszip(written(pcacodec.decode(stream), format="laz")) == new.points.array.tobytes()


def test_las_returns_that_are_dropped_become_first_returns_in_the_header_too():
    new = laspy.read(io.BytesIO(written(back(las_file(6), drop=["return_number", "number_of_returns"]))))
    assert set(new.return_number) == set(new.number_of_returns) == {1}
    assert new.header.number_of_points_by_return.tolist() == [len(new)] + [0] * 14


def test_scaled_extra_bytes_are_rounded_in_their_own_units():
    data = las_file(7)
    old = np.array(laspy.read(io.BytesIO(data))["pulse width"])
    new = np.array(laspy.read(io.BytesIO(written(back(data, round={"pulse width": 4}))))["pulse width"])
    assert not (new % 4).any()
    assert np.abs(new - old).max() == 2


def test_no_data_stays_no_data():
    file = FAULTS / "no_data_height.las"
    (name,) = laspy.read(file).point_format.extra_dimension_names
    old, new = (
        pcacodec.read(written(cloud, format="ply")).points[name]
        for cloud in (pcacodec.read(file), back(file, round={name: 7}))
    )
    assert np.isnan(old).any()
    assert np.array_equal(np.isnan(old), np.isnan(new))
    assert 0 < np.nanmax(np.abs(new - old)) <= 3.5


def test_extra_bytes_that_an_extended_record_describes_are_dropped_by_name():
    file = FAULTS / "extra_bytes_in_evlr.las"
    old = pcacodec.read(written(pcacodec.read(file), format="ply")).points
    new = pcacodec.read(written(back(file, drop=old.dtype.names[-1:]), format="ply")).points
    assert new.dtype.names == old.dtype.names[:-1]
    assert all(np.array_equal(new[name], old[name]) for name in new.dtype.names)
