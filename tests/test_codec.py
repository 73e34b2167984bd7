"""Only colour is lossy, whatever the cloud holds."""

import csv
import io
import os

import numpy as np
import pytest
from conftest import INPUTS, exact_rows, scan_cloud, voxel_cloud
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pcacodec
from pcacodec import OptionError, PointCloud

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EXAMPLES = int(os.environ.get("PCACODEC_FUZZ_RUNS", 150))
QUICK = settings(deadline=None, derandomize=True, database=None, phases=[Phase.generate])
TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
with open(INPUTS / "EXPECTED.tsv", encoding="utf-8") as table:
    SAMPLES = [row["file"] for row in csv.DictReader(table, delimiter="\t") if row["expect"] == "roundtrip"]


def round_trip(cloud, **options):
    data = pcacodec.encode(cloud, **options)
    back = pcacodec.decode(data)
    assert back.points.dtype == cloud.points.dtype and back.source == cloud.source
    assert exact_rows(back, options.get("lossless")) == exact_rows(cloud, options.get("lossless"))
    return back, pcacodec.info(data)


def summary_of(cloud, tmp_path, **options):
    pcacodec.write(tmp_path / "in.ply", cloud)
    summary = pcacodec.encode_file(tmp_path / "in.ply", tmp_path / "out.pcac", overwrite=True, **options)
    return summary, pcacodec.decode(tmp_path / "out.pcac")


@st.composite
def clouds(draw):
    count = draw(st.integers(0, 150))

    def column(kind):
        """Either likely values and edge cases, or any bit pattern."""
        kind = np.dtype(kind)
        return draw(arrays(kind, count) | arrays(f"u{kind.itemsize}", count).map(lambda bits: bits.view(kind)))

    names = ["x", "y", "z", *draw(st.sampled_from([[], ["red", "green", "blue"]])), *["a", "b"] * draw(st.booleans())]
    shared = draw(st.sampled_from([None, *TYPES]))
    columns = [column(shared or draw(st.sampled_from(TYPES))) for _ in names]
    return PointCloud(np.asarray(np.rec.fromarrays(columns, names=names)))


@settings(QUICK, max_examples=EXAMPLES)
@given(clouds(), st.booleans(), st.booleans(), st.sampled_from([None, 64]))
def test_any_cloud_comes_back(cloud, lossless, keep_order, tile_points):
    back, _ = round_trip(cloud, lossless=lossless, keep_order=keep_order, tile_points=tile_points, verify=True)
    if lossless:
        assert back.points.tobytes() == cloud.points.tobytes()


@settings(QUICK, max_examples=EXAMPLES // 3)
@given(clouds(), st.sampled_from([None, 64]))
def test_any_cloud_is_its_own_reference(cloud, tile_points):
    data = pcacodec.encode(cloud, attributes_only=True, lossless=True, tile_points=tile_points)
    assert exact_rows(pcacodec.decode(data, geometry=cloud), True) == exact_rows(cloud, True)


@settings(QUICK, max_examples=EXAMPLES // 3)
@given(
    clouds(), st.sampled_from([{"precision": 0.01}, {"precision": 7}, {"precision": 1e30}, {"bits": 1}, {"bits": 32}])
)
def test_any_cloud_is_rounded_or_refused_as_flattened(cloud, rounding):
    try:
        back = pcacodec.decode(pcacodec.encode(cloud, keep_order=True, **rounding))
    except OptionError as error:
        assert "would flatten" in str(error)
        return
    for name in "xyz":
        finite = np.isfinite(cloud.points[name])
        assert np.array_equal(np.isfinite(back.points[name]), finite)
        assert back.points[name][~finite].tobytes() == cloud.points[name][~finite].tobytes()


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_inputs(name):
    cloud = pcacodec.read(INPUTS / name)
    round_trip(cloud, lossless=True)
    back, _ = round_trip(cloud)
    if len(cloud) and cloud.roles.colour:
        assert pcacodec.evaluate(cloud, back).psnr_y > 33


@pytest.mark.parametrize("preset", ["fast", "default", "best"])
def test_quality_and_size_rise_with_the_rate(preset, tmp_path):
    cloud = voxel_cloud(20)
    results = [summary_of(cloud, tmp_path, rate=rate, preset=preset) for rate in (1, 3.5, 7)]
    for summary, back in results:
        assert summary.psnr_y == pytest.approx(pcacodec.evaluate(cloud, back).psnr_y, abs=0.001)
        assert summary.info.bytes.header + summary.info.bytes.other < 256
        assert summary.notes == ()
    assert np.all(np.diff([(summary.psnr_y, summary.info.bytes.colour) for summary, _ in results], axis=0) > 0)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda xyz: (xyz - 1000).astype("i2"),
        lambda xyz: xyz.astype("i8") * 1000 + 2**55,
        lambda xyz: (xyz / 1000 - 0.013).round(3).astype("f4"),
        lambda xyz: xyz * 0.25 + 5_000_000,
        lambda xyz: xyz * 0.01 + 637_000.12,
        lambda xyz: xyz.astype("f4") * np.float32(0.181731) - np.float32(3.7),
        lambda xyz: (xyz / 1023).astype("f4").astype("f8"),
    ],
)
def test_voxels_in_disguise_cost_about_what_voxels_do(disguise):
    cloud = voxel_cloud(40)
    plain = round_trip(PointCloud.from_arrays(cloud.xyz))[1].bytes.geometry
    assert round_trip(PointCloud.from_arrays(disguise(cloud.xyz.astype("f8"))))[1].bytes.geometry < 1.3 * plain + 1000


def test_outliers_and_holes_do_not_spoil_the_rest():
    cloud = scan_cloud(5000)
    plain = round_trip(cloud)[1]
    cloud.points["x"][:4] = [3e38, -1e20, np.nan, np.inf]
    assert round_trip(cloud)[1].size < plain.size + 600


def test_lidar_in_acquisition_order_is_small():
    rng, pulse = np.random.default_rng(0), np.arange(20_000)
    across = np.abs(pulse % 400 - 200) * 37
    xyz = np.stack(
        [across + 48_000_000, pulse // 7 + across // 3, 900 + across // 50 + rng.integers(0, 3, len(pulse))], 1
    )
    time = 3.9e8 + np.cumsum(rng.choice([1.0122e-5, 1.0079e-5], len(pulse)))
    cloud = PointCloud.from_arrays(xyz.astype("i4"), gps_time=time, flags=(pulse % 400 < 200).astype("u1"))
    assert 8 * round_trip(cloud)[1].size / len(cloud) < 9


def test_a_depth_frame_keeps_its_order_and_is_small():
    v, u = np.indices((90, 120), np.float32).reshape(2, -1)
    z = np.rint(800 + 2 * u + np.random.default_rng(0).integers(0, 2, len(u))).astype("f4") * np.float32(0.001)
    z[(u - 50) ** 2 + (v - 40) ** 2 < 300] = np.nan
    cloud = PointCloud.from_arrays(np.stack([(u - 59.5) * z / 525, (v - 44.5) * z / 525, z], 1))
    cloud.ordered = True
    back, info = round_trip(cloud)
    assert back.ordered and back.points.tobytes() == cloud.points.tobytes()
    assert 8 * info.size / len(cloud) < 7


@pytest.mark.parametrize("make", [voxel_cloud, scan_cloud])
def test_attributes_only(make):
    cloud = make()
    data = pcacodec.encode(cloud, attributes_only=True, tile_points=700)
    assert pcacodec.info(data).bytes.geometry == 0
    shuffled = PointCloud.from_arrays(np.random.default_rng(1).permutation(cloud.xyz).astype("f8"))
    whole = pcacodec.decode(pcacodec.encode(cloud, tile_points=700))
    assert exact_rows(pcacodec.decode(data, geometry=shuffled), True) == exact_rows(whole, True)
    with pytest.raises(OptionError, match="`geometry`"):
        pcacodec.decode(data)
    with pytest.raises(OptionError, match="attributes only"):
        pcacodec.decode(pcacodec.encode(cloud), geometry=cloud)
    nudged, holed = cloud.xyz, cloud.xyz
    nudged[5, 2], holed[5, 2] = nudged[5, 2] + 1, np.nan
    for wrong in nudged, holed, cloud.xyz[1:], cloud.xyz[:, ::-1] * 1e9:
        with pytest.raises(pcacodec.InputError, match="reference"):
            pcacodec.decode(data, geometry=PointCloud.from_arrays(wrong))


@pytest.fixture
def colour_encodes(monkeypatch):
    from pcacodec.colour.multiscale import Multiscale

    rates, encode = [], Multiscale.encode
    monkeypatch.setattr(Multiscale, "encode", lambda *arguments: rates.append(arguments[-1]) or encode(*arguments))
    return rates


def textured_cloud():
    cloud = voxel_cloud(40)
    noise = np.random.default_rng(0).laplace(0, 1, (len(cloud), 1)) * (1 + cloud.xyz[:, :1] / 5)
    return PointCloud.from_arrays(cloud.xyz, np.clip(cloud.rgb + noise, 0, 255).astype("u1"))


@pytest.mark.parametrize("psnr", [30, 36, 44])
def test_psnr_target(psnr):
    cloud = textured_cloud()
    assert psnr <= pcacodec.evaluate(cloud, round_trip(cloud, psnr=psnr)[0]).psnr_y <= psnr + 0.2


@pytest.mark.parametrize("bpp", [0.5, 2, 5])
def test_bpp_target(bpp):
    cloud = textured_cloud()
    assert 0.97 * bpp <= 8 * round_trip(cloud, bpp=bpp)[1].bytes.colour / len(cloud) <= bpp


@pytest.mark.parametrize("target", [{"psnr": 38}, {"bpp": 1}])
def test_a_target_costs_at_most_four_encodes(target, colour_encodes, shared):
    summary = pcacodec.encode_file(shared / "bench" / "kinect_desk.ply", io.BytesIO(), **target)
    assert len(colour_encodes) <= 4 and not summary.notes


def test_targets_out_of_reach_say_so(tmp_path):
    cloud = voxel_cloud()
    with pytest.raises(OptionError, match="out of reach"):
        pcacodec.encode(cloud, bpp=1e-5)
    with pytest.raises(OptionError, match=r"out of reach.*`lossless`"):
        pcacodec.encode(
            PointCloud.from_arrays(cloud.xyz, cloud.rgb + np.random.default_rng(0).random((len(cloud), 3))), psnr=95
        )
    for target in {"psnr": 3}, {"bpp": 100}:
        assert "out of reach" in summary_of(cloud, tmp_path, **target)[0].notes[0]


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"keep_order": True}])
@pytest.mark.parametrize("level", [1, 3, 21])
def test_level_gives_the_mean_colour_of_each_coarse_cell(level, options):
    cloud = voxel_cloud(20)
    cloud = PointCloud.from_arrays(cloud.xyz, cloud.rgb * np.uint16(257))
    preview = pcacodec.decode(pcacodec.encode(cloud, **options), level=level)
    cells, cell_of = np.unique(cloud.xyz.astype(int) >> level, axis=0, return_inverse=True)
    means = np.stack([np.bincount(cell_of, channel) / np.bincount(cell_of) for channel in cloud.rgb.T], 1)
    shown, rows = np.unique(preview.xyz.astype(int) >> level, axis=0, return_index=True)
    assert len(preview) == len(cells) and np.array_equal(shown, cells)
    assert np.abs(preview.rgb[rows] - means).mean() < 3 * 257


@pytest.mark.parametrize(
    "options",
    [
        {"rate": 3, "psnr": 30},
        {"bpp": 1, "lossless": True},
        {"precision": 1, "bits": 8},
        {"precision": 1, "attributes_only": True},
        {"rate": 8},
        {"psnr": float("nan")},
        {"precision": 0},
        {"bits": 0},
        {"model": "other"},
        {"preset": "other"},
        {"model": "sparsepcac", "psnr": 30},
        {"tile_points": 1},
        {"threads": -1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        pcacodec.encode(voxel_cloud(3), **options)


@pytest.mark.parametrize("name", ["autzen_trim.laz", "kinect_desk.pcd"])
def test_native_files_shrink_to_four_fifths_without_loss(name, shared):
    path, stream = shared / "native" / name, io.BytesIO()
    summary = pcacodec.encode_file(path, stream, lossless=True, keep_order=True)
    assert summary.info.size == len(stream.getvalue()) < 0.8 * path.stat().st_size
    assert pcacodec.decode(stream.getvalue()).points.tobytes() == pcacodec.read(path).points.tobytes()
