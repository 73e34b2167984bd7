import itertools
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from conftest import INPUTS, scan_cloud, voxel_cloud
from file_helpers import written

from pcacodec import InputError, PointCloud, decode_file, encode_file, evaluate, read, write
from pcacodec.evaluation.anchors import RESULTS, Anchors
from pcacodec.evaluation.curves import Curve, Point, bjontegaard
from pcacodec.evaluation.sweep import RATES, Sweep

FAULTS = INPUTS.parent / "faults"
# What pc_error 0.14.2 prints for Y, U and V of each pair, with -c 1.
PC_ERROR = {
    "same": (39.1681109, 40.5218196, 40.0447363),
    "duplicates": (44.8592975, 46.0521856, 46.0573324),
    "coarser": (27.3152831, 31.8640515, 35.7956979),
    "shifted": (27.5596157, 31.9453558, 35.6475779),
    "thinned": (32.1442084, 36.0861047, 37.7849341),
    "jittered": (32.8310169, 36.5673519, 37.3067523),
}
DEPTHS = {
    "8 bits": lambda rgb: rgb,
    "times 256": lambda rgb: rgb * np.uint16(256),
    "times 257": lambda rgb: rgb * np.uint16(257),
    "floats": lambda rgb: rgb / np.float32(255),
}
ANCHOR = "codec,cloud,points,colour_bytes,psnr_y\nold,ball,800,100,30.5\nold,ball,800,200,33.5\n"


def pair(kind):
    """A reference and a decoded cloud with noisy colour."""
    rng = np.random.default_rng(1)
    cloud = scan_cloud() if kind == "jittered" else voxel_cloud()
    xyz, rgb = cloud.xyz, cloud.rgb
    if kind == "duplicates":
        xyz = xyz // 3
    moved = {"coarser": xyz // 2 * 2, "shifted": xyz + 0.5, "jittered": xyz + rng.normal(0, 0.02, xyz.shape)}
    noisy = (rgb + rng.integers(-6, 7, rgb.shape)).astype(np.uint8)
    kept = rng.permutation(len(xyz))[: len(xyz) // 2 if kind == "thinned" else None]
    decoded = PointCloud.from_arrays(moved.get(kind, xyz)[kept].astype(np.float32), noisy[kept])
    return PointCloud.from_arrays(xyz, rgb), decoded


@pytest.mark.parametrize("kind", PC_ERROR)
def test_psnr_is_that_of_pc_error(kind):
    quality, (y, u, v) = evaluate(*pair(kind)), PC_ERROR[kind]
    found = (quality.psnr_y, quality.psnr_u, quality.psnr_v, quality.psnr_yuv)
    assert found == pytest.approx((y, u, v, (6 * y + u + v) / 8), abs=1e-4)
    assert quality.same_positions == (kind in ("same", "duplicates"))


@pytest.mark.parametrize(("kind", "factor"), [(np.float32, 1 / 255), (np.uint16, 257), (np.int32, 1)])
def test_psnr_does_not_depend_on_the_colour_type(kind, factor):
    clouds = [PointCloud.from_arrays(cloud.xyz, (cloud.rgb * float(factor)).astype(kind)) for cloud in pair("same")]
    assert evaluate(*clouds).psnr_y == pytest.approx(PC_ERROR["same"][0], abs=1e-3)


def test_one_wild_colour_does_not_set_the_peak():
    reference, decoded = (np.vstack([np.hstack([c.xyz, c.rgb]), [99, 99, 99, 1e9, 0, 0]]) for c in pair("same"))
    quality = evaluate(*(PointCloud.from_arrays(rows[:, :3], rows[:, 3:]) for rows in (reference, decoded)))
    assert quality.psnr_y == pytest.approx(PC_ERROR["same"][0], abs=0.01)


@pytest.mark.parametrize(("name", "format"), [("nan_rows_binary", "pcd"), ("duplicates", "laz"), ("one_point", "ply")])
def test_a_conversion_has_infinite_psnr(name, format):
    path = INPUTS / f"{name}.ply"
    assert evaluate(path, read(written(read(path), format=format))).psnr_yuv == math.inf


@pytest.mark.parametrize("name", ["colourless", "zero_points"])
def test_without_coloured_points_there_is_no_psnr(name):
    quality = evaluate(INPUTS / "plain_ascii.ply", INPUTS / f"{name}.ply")
    assert (quality.psnr_y, quality.psnr_yuv) == (None, None)
    assert {"red", "green", "blue"} <= set(quality.changed)


@pytest.mark.parametrize("kind", PC_ERROR)
def test_psnr_does_not_depend_on_how_many_slabs_there_are(kind, monkeypatch):
    monkeypatch.setattr("pcacodec.evaluation.slabs.SLAB_POINTS", 50)
    monkeypatch.setattr("pcacodec.pipeline.spool.IN_MEMORY", 100)
    assert evaluate(*pair(kind)).psnr_y == pytest.approx(PC_ERROR[kind][0], abs=1e-4)


@pytest.mark.parametrize("kind", ["thinned", "coarser", "jittered"])
@pytest.mark.parametrize(
    ("unit", "origin", "dtype"), [(1e-7, 48.1, "f8"), (0.001, 0, "f4"), (1e-200, 0, "f8"), (3e250, 0, "f8")]
)
def test_psnr_is_the_same_in_any_unit(kind, unit, origin, dtype):
    clouds = [PointCloud.from_arrays((c.xyz.astype("f8") * unit + origin).astype(dtype), c.rgb) for c in pair(kind)]
    assert evaluate(*clouds).psnr_y == pytest.approx(PC_ERROR[kind][0], abs=0.01)


@pytest.mark.parametrize("kept", [slice(1, None), slice(None, None, 2)])
def test_degrees_with_a_height_in_metres_measure_as_metres_do(kept):
    cloud = read(FAULTS / "degrees.ply")
    metres = (cloud.xyz - cloud.xyz[0]) * [111_320 * math.cos(math.radians(cloud.xyz[0, 1])), 111_320, 1]
    in_degrees, in_metres = (
        evaluate(PointCloud.from_arrays(xyz, cloud.rgb), PointCloud.from_arrays(xyz[kept], cloud.rgb[kept])).psnr_y
        for xyz in (cloud.xyz, metres)
    )
    assert in_degrees == pytest.approx(in_metres, abs=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "one_bright_point.ply",
        "saturated_points.ply",
        "dark_floats.ply",
        "high_dynamic_range.ply",
        "colour_times_256.laz",
        "colour_8_bit_in_16.las",
        "no_returns_at_zero.ply",
    ],
)
def test_eval_and_encode_take_one_scale(name, tmp_path):
    stream, back = tmp_path / "x.pcac", tmp_path / "back.pcd"
    printed = encode_file(FAULTS / name, stream, keep_order=True).psnr_y
    decode_file(stream, back)
    for decoded in (stream, back):
        assert evaluate(FAULTS / name, decoded).psnr_y_per_point == pytest.approx(printed, abs=0.01)


@pytest.mark.parametrize("name", ["dark_floats.ply", "high_dynamic_range.ply"])
def test_a_portable_file_is_measured_on_the_references_scale(name):
    portable = written(read(FAULTS / name), portable=True)
    assert evaluate(FAULTS / name, portable).psnr_y > 55  # the rounding to 8 bits


def test_memory_does_not_follow_the_cloud(tmp_path, monkeypatch):
    for constant in ("evaluation.inputs.CHUNK_POINTS", "evaluation.slabs.SLAB_POINTS", "pipeline.spool.IN_MEMORY"):
        monkeypatch.setattr(f"pcacodec.{constant}", 2**14)
    peaks = []
    for count in (100_000, 600_000):
        cloud = scan_cloud(count)
        write(tmp_path / "a.ply", cloud)
        write(tmp_path / "b.ply", PointCloud.from_arrays(cloud.xyz[::-1], cloud.rgb[::-1] ^ 1))
        tracemalloc.start()
        quality = evaluate(tmp_path / "a.ply", tmp_path / "b.ply")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert quality.psnr_y == pytest.approx(50.6, abs=0.2)
    assert peaks[1] < 1.5 * peaks[0]


def test_a_coordinate_of_1e308_is_one_more_point(tmp_path):
    reference, decoded = pair("thinned")
    far = np.vstack([reference.xyz, [[1e308, 0, 0], [-1e308, 1e308, 0]]])
    quality = evaluate(PointCloud.from_arrays(far, reference.rgb[np.r_[: len(reference), 0, 0]]), decoded)
    assert quality.psnr_y == pytest.approx(PC_ERROR["thinned"][0], abs=1.5)
    cloud = PointCloud.from_arrays(far, np.zeros(far.shape, np.uint8))
    assert Sweep(cloud).measure(7, render=tmp_path / "far.png").errors.psnr_y > 50
    with pytest.raises(InputError, match="voxelised"):
        Sweep(cloud, "raht").measure(1)


@pytest.mark.parametrize("dim", [1, 5])
@pytest.mark.parametrize(("reference_depth", "decoded_depth"), list(itertools.permutations(DEPTHS, 2)))
def test_the_two_clouds_may_have_other_colour_depths(reference_depth, decoded_depth, dim):
    def at(depth, cloud):
        return PointCloud.from_arrays(cloud.xyz, DEPTHS[depth](cloud.rgb // dim))

    reference, decoded = pair("same")
    expected = evaluate(at(reference_depth, reference), at(reference_depth, decoded)).psnr_y
    quality = evaluate(at(reference_depth, reference), at(decoded_depth, decoded))
    assert quality.psnr_y == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("depth", ["8 bits", "floats", "16 bits"])
@pytest.mark.parametrize("darker", [2, 4, 16])
def test_a_darker_cloud_is_not_taken_for_another_depth(depth, darker):
    cloud = voxel_cloud()
    rgb = cloud.rgb * np.uint16(251) + cloud.rgb % 7 if depth == "16 bits" else DEPTHS[depth](cloud.rgb)
    dark = (rgb / darker).astype(rgb.dtype)
    assert evaluate(PointCloud.from_arrays(cloud.xyz, rgb), PointCloud.from_arrays(cloud.xyz, dark)).psnr_y < 13


def test_each_duplicate_is_also_measured_against_its_own_point():
    xyz = np.zeros((2, 3))
    reference = PointCloud.from_arrays(xyz, np.uint8([[0] * 3, [200] * 3]))
    quality = evaluate(reference, PointCloud.from_arrays(xyz, np.full((2, 3), 100, np.uint8)))
    assert (quality.psnr_y, quality.changed) == (math.inf, ["red", "green", "blue"])
    assert quality.psnr_y_per_point == pytest.approx(20 * math.log10(255 / 100))


def test_bjontegaard_on_straight_lines():
    def line(bits, gain):
        return Curve.of(
            "line",
            [Point(bits * 2**k, y, y + 2, 2**k, 2 * y + gain) for k, y in enumerate(range(30 + gain, 45 + gain, 3))],
        )

    assert bjontegaard(line(1, 0), line(0.5, 0)) == pytest.approx((-50, -50, 3, 3, 0, 0))
    assert bjontegaard(line(1, 0), line(1, 2))[-2:] == pytest.approx((-50, 2))
    assert math.isnan(bjontegaard(line(1, 0), line(1, 20)).bd_rate_y)


def test_the_stored_anchors_give_the_papers_figures_for_longdress():
    files = [Anchors(RESULTS / name) for name in ("gpcc_lossy.csv", "published_rd.csv")]
    curves = {curve.codec: curve for file in files for curve in file.curves("longdress", 857_966)}
    rates = [bjontegaard(curves[name], curves["SparsePCAC"]).bd_rate_y for name in ("gpcc-v14-raht", "gpcc-v6-raht")]
    assert [round(rate) for rate in rates] == [27, -31]
    assert files[0].curves("longdress", 1000) == []


def test_the_shipped_gpcc_anchors_suit_the_sweep():
    exact, moving = (Anchors.named(Path("gpcc"), total=moves, moves_points=moves) for moves in (False, True))
    assert [curve.codec for curve in exact.curves("loot", 805_285)] == ["gpcc-v28-raht", "gpcc-v23-raht"]
    (trisoup,) = moving.curves("loot", 805_285, total=True)
    assert (trisoup.bpp[0], trisoup.psnr_d1[0]) == pytest.approx((8 * (689 + 3343) / 805_285, 55.7881))
    assert moving.curves("lion", 245_118, total=True)[0].bpp[0] == pytest.approx(8 * (78_950 + 613) / 245_118)


@pytest.mark.parametrize(
    "text",
    [
        ANCHOR,
        "\ufeffResults\r\n\r\n" + ANCHOR.replace(",", ";").replace(".", ",").replace("\n", "\r\n") + ";;;;\r\n",
        ANCHOR.replace(",", "\t").replace("colour_bytes", "Color Bytes").replace("ball", "Ball.ply"),
        ANCHOR.replace("ball", "renamed"),
        "bpp, psnr_y\n2, 33.5\n1, 30.5\n",
    ],
)
def test_anchor_files_as_people_save_them(tmp_path, text):
    (tmp_path / "old.csv").write_bytes(text.encode())
    (curve,) = Anchors(tmp_path / "old.csv").curves("ball", 800)
    assert (curve.codec, curve.bpp.tolist(), curve.psnr_y.tolist()) == ("old", [1, 2], [30.5, 33.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ANCHOR.replace("200", '"1,200"'), "line 3: colour_bytes '1,200'"),
        (ANCHOR.replace("33.5", "n/a"), "line 3: psnr_y 'n/a'"),
        (ANCHOR.replace("33.5", "33,5"), "line 3: 6 values for 5 columns"),
        (ANCHOR + "olt,ball,800,400,36\n", "misspelt"),
        ("a,b\n1,2\n", "psnr_y"),
    ],
)
def test_doubtful_anchor_files_are_refused(tmp_path, text, cause):
    (tmp_path / "old.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        Anchors(tmp_path / "old.csv")


def test_plain_raht_trades_bits_for_quality():
    sweep = Sweep(voxel_cloud(), "raht")
    for rate in RATES:
        sweep.measure(rate)
    assert (np.diff(sweep.curve().bpp) > 0).all()
    assert (np.diff(sweep.curve().psnr_y) > 0).all()
    # An orthonormal transform with a step of 4 adds an error of about 4**2 / 12.
    assert sweep.rate_points[-1].errors.psnr_y == pytest.approx(10 * math.log10(255**2 * 12 / 16), abs=0.5)
    with pytest.raises(InputError, match="voxelised"):
        Sweep(scan_cloud(), "raht").measure(1)
