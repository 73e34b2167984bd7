"""Colour of every kind gets the quality of a plain picture, and stays what it was: grey, a label, a multiple of 256."""

import numpy as np
import pytest
from conftest import FAULTS, in_order, voxel_cloud

import pcacodec
from pcacodec import PointCloud
from pcacodec.colour.scale import fit_scale

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LUMA = np.array([0.2126, 0.7152, 0.0722])
BALL = voxel_cloud(20)
ALL_RATES = [{"rate": 1}, {"rate": 4}, {"rate": 7}, {"psnr": 30}, {"preset": "best"}]


def psnr(original, decoded, peak=255):
    return -10 * np.log10(np.mean(((original.astype("f8") - decoded) / peak @ LUMA) ** 2))


def coded(rgb, xyz=BALL.xyz, **options):
    """The decoded colours, point for point, and the encoder's summary."""
    back, summary = in_order(PointCloud.from_arrays(xyz, rgb), **options)
    assert back.rgb.dtype == rgb.dtype
    return back.rgb, summary


def dithered(rgb):
    """The same picture, on no lattice."""
    return np.clip(rgb + np.random.default_rng(0).uniform(-0.5, 0.5, rgb.shape), 0, 255)


@pytest.fixture(scope="module")
def plain():
    """The PSNR and the colour bytes of the picture in 8 bits."""
    back, summary = coded(BALL.rgb)
    return psnr(BALL.rgb, back), summary.info.bytes.colour


@pytest.mark.parametrize("lattice", [True, False])
@pytest.mark.parametrize(
    ("kind", "factor"),
    [
        *[("u2", 1), ("i4", 1), ("u2", 4), ("u2", 16), ("u2", 256), ("u2", 257), ("u4", 2**24), ("f4", 1)],
        *[("f4", 1 / 255), ("f2", 1 / 255), ("f8", 1.02 / 235), ("f4", 1e-3 / 255), ("f4", 0.3 / 255), ("f8", 1e-30)],
    ],
)
def test_every_scale_gets_the_quality_of_8_bits(kind, factor, lattice, plain):
    values = (BALL.rgb if lattice else dithered(BALL.rgb)) * float(factor)
    rgb = (values if kind[0] == "f" else values.round()).astype(kind)
    back, summary = coded(rgb)
    quality = psnr(rgb, back, 255 * factor)
    assert quality == pytest.approx(plain[0], abs=0.5)
    assert summary.psnr_y == pytest.approx(quality, abs=1)
    assert summary.info.bytes.colour < 1.25 * plain[1]


@pytest.mark.parametrize(("kind", "factor"), [("u2", 1), ("u2", 4), ("f4", 1 / 255)])
@pytest.mark.parametrize("share", [0.0002, 0.01, 0.05])
@pytest.mark.parametrize("brightness", ["twice", "saturated", "any"])
def test_bright_points_spoil_no_others(kind, factor, share, brightness, plain):
    rng, rgb = np.random.default_rng(1), BALL.rgb * float(factor)
    bright = rng.permutation(len(rgb)) < share * len(rgb)
    shape = (bright.sum(), 3)
    rgb[bright] = factor * {"twice": 510, "saturated": 16_000, "any": 255 * 2 ** rng.uniform(0.2, 6, shape)}[brightness]
    rgb = rgb.astype(kind)
    back, summary = coded(rgb)
    assert psnr(rgb[~bright], back[~bright], 255 * factor) > plain[0] - 0.5
    bytes_each = 5.5 if brightness == "any" else 1.5
    assert summary.info.bytes.colour < 1.03 * plain[1] + bytes_each * bright.sum() + 60
    assert back[bright] == pytest.approx(rgb[bright], rel=0.05 if brightness == "any" and share > 0.001 else 0)
    assert summary.psnr_y == pytest.approx(plain[0], abs=0.5)


@pytest.mark.parametrize("name", ["one_bright_point", "saturated_points", "dark_floats"])
def test_the_sample_faults_get_the_quality_of_their_picture(name):
    cloud, picture = pcacodec.read(FAULTS / f"{name}.ply"), pcacodec.read(FAULTS / "degrees.ply").rgb
    expected, _ = coded(picture, cloud.xyz)
    factor = 255_000 if name == "dark_floats" else 1
    rest = cloud.rgb.max(axis=1) <= 255
    back, summary = in_order(cloud)
    assert psnr(picture[rest], back.rgb[rest] * float(factor)) > psnr(picture, expected) - 0.5
    assert summary.psnr_y == pytest.approx(psnr(picture, expected), abs=0.5)


def test_stand_ins_and_non_finite_colours_stay_exact_and_spoil_no_others():
    rgb = (BALL.rgb / 255).astype(np.float32)
    rgb[:5, 1], rgb[5:1500] = [np.nan, np.inf, -np.inf, 1e30, -9999], -1
    back, _ = coded(rgb)
    assert back[:1500].tobytes() == rgb[:1500].tobytes()
    assert np.abs(back[1500:] - rgb[1500:]).mean() < 4 / 255


def test_signed_colours_are_coded_as_a_picture(plain):
    rgb = (dithered(BALL.rgb) / 128 - 1).astype(np.float32)
    back, summary = coded(rgb)
    assert psnr(rgb, back, 2) > plain[0] - 0.5
    assert summary.info.bytes.colour < 2 * plain[1]


@pytest.mark.parametrize(
    ("kind", "octaves", "top"), [("f4", 8, 8), ("f4", 13, 1), ("f4", 16, 300), ("f8", 30, 1e9), ("u2", 13, 6e4)]
)
def test_high_dynamic_range_keeps_its_dark_half(kind, octaves, top):
    rgb = (top * 2 ** ((dithered(BALL.rgb) - 255) / 255 * octaves)).astype(kind)
    back, _ = coded(rgb)
    errors = np.abs(back.astype("f8") / rgb - 1)
    assert np.median(errors) < 0.05 and np.median(errors[rgb < np.median(rgb)]) < 0.05


@pytest.mark.parametrize(("kind", "factor"), [("u2", 257), ("f4", 1 / 255)])
def test_a_dark_picture_is_not_taken_for_high_dynamic_range(kind, factor):
    dark = 5 + 250 * (dithered(BALL.rgb) / 255) ** 4
    (_, summary), (_, expected) = coded((dark * factor).astype(kind)), coded(dark.round().astype("u1"))
    assert summary.info.bytes.colour < 1.2 * expected.info.bytes.colour


def test_the_high_dynamic_range_sample():
    cloud = pcacodec.read(FAULTS / "high_dynamic_range.ply")
    assert np.median(np.abs(in_order(cloud)[0].rgb / cloud.rgb - 1)) < 0.05


@pytest.mark.parametrize("options", ALL_RATES)
@pytest.mark.parametrize(("kind", "factor"), [("u1", 1), ("u2", 257), ("f4", 1 / 255)])
def test_grey_stays_grey(kind, factor, options):
    cloud = pcacodec.read(FAULTS / "grey.ply")
    rgb = (cloud.rgb * float(factor)).astype(kind)
    back, summary = coded(rgb, cloud.xyz, **options)
    assert (back == back[:, :1]).all() and summary.info.colour == "lossy"
    preview = pcacodec.decode(pcacodec.encode(PointCloud.from_arrays(cloud.xyz, rgb), **options), level=3).rgb
    assert (preview == preview[:, :1]).all()


def test_grey_stays_grey_with_sparsepcac():
    pytest.importorskip("torch")
    back, _ = coded(BALL.rgb[:, [1, 1, 1]], model="sparsepcac")
    assert (back == back[:, :1]).all()


@pytest.mark.parametrize("coloured", [BALL.xyz[:, 0] > 20, np.arange(len(BALL)) % 100 == 0], ids=["half", "markers"])
def test_the_grey_part_of_a_cloud_stays_grey(coloured):
    back, _ = coded(np.where(coloured[:, None], BALL.rgb // [1, 2, 8], BALL.rgb[:, :1]).astype("u1"))
    assert (back[~coloured] == back[~coloured, :1]).all()
    assert np.median(np.ptp(back[coloured], axis=1)) > 30


def patches(colours, count):
    rng = np.random.default_rng(colours)
    nearest = np.linalg.norm(BALL.xyz[:, None] - BALL.xyz[:count], axis=2).argmin(axis=1)
    return rng.integers(0, 256, (colours, 3), "u1")[nearest % colours]


@pytest.mark.parametrize("options", [*ALL_RATES, {"tile_points": 500}, {"bpp": 8}])
@pytest.mark.parametrize(("colours", "count"), [(2, 9), (40, 40), (256, 256)])
def test_labels_are_exact_at_every_rate(colours, count, options):
    rgb = patches(colours, count)
    back, summary = coded(rgb, **options)
    assert np.array_equal(back, rgb)
    assert (summary.info.colour, summary.info.rate, summary.psnr_y) == ("exact", None, np.inf)


@pytest.mark.parametrize("disguise", [lambda rgb: rgb / np.float32(255), lambda rgb: (rgb[:, :1] % 30).repeat(3, 1)])
def test_labels_of_any_type_are_exact_and_stay_labels_in_a_preview(disguise):
    rgb = disguise(patches(30, 30))
    assert np.array_equal(coded(rgb, rate=1)[0], rgb)
    preview = pcacodec.decode(pcacodec.encode(PointCloud.from_arrays(BALL.xyz, rgb)), level=2)
    assert set(map(bytes, preview.rgb)) <= set(map(bytes, rgb))


def test_labels_take_fewer_bytes_than_a_picture_of_them():
    cloud = pcacodec.read(FAULTS / "labels.ply")
    back, summary = in_order(cloud)
    assert np.array_equal(back.rgb, cloud.rgb)
    assert summary.info.bytes.colour < 300  # as a picture it takes 1,220, and 406 through the lossless network


def test_labels_that_do_not_fit_the_bits_asked_for_become_a_picture():
    _, summary = coded(patches(256, 256), bpp=0.5)
    assert summary.info.colour == "lossy" and 8 * summary.info.bytes.colour <= 0.5 * len(BALL)


def test_a_grey_picture_on_a_flat_background_is_no_label():
    rgb = BALL.rgb[:, [0, 0, 0]] * (BALL.xyz[:, :1] > 28)
    assert coded(rgb)[1].info.colour == "lossy"


@pytest.mark.parametrize("options", [{"rate": 1}, {}])
@pytest.mark.parametrize(("step", "phase"), [(256, 0), (257, 0), (256, 128), (256, 255), (4, 0), (16, 0)])
def test_integers_stay_on_their_lattice(step, phase, options):
    rgb = BALL.rgb * np.uint16(step) + np.uint16(phase)
    rgb[0] = 65535
    back, _ = coded(rgb, **options)
    assert (back[1:] % step == phase).all()


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("divisor", [255, 1])
def test_floats_stay_on_their_lattice(kind, divisor):
    back, _ = coded((BALL.rgb / divisor).astype(kind))
    assert np.isin(back, (np.arange(256) / divisor).astype(kind)).all()


def test_a_laz_of_8_bit_colour_does_not_grow(tmp_path):
    source = FAULTS / "colour_times_256.laz"
    pcacodec.decode_file(pcacodec.encode(source), tmp_path / "back.laz")
    assert not (pcacodec.read(tmp_path / "back.laz").rgb % 256).any()
    assert (tmp_path / "back.laz").stat().st_size < 1.05 * source.stat().st_size


@pytest.mark.parametrize("options", [{"bits": 3}, {"precision": 4}])
def test_the_psnr_is_of_each_point_against_its_own_colour(options):
    back, summary = coded(BALL.rgb, psnr=35, **options)
    assert summary.psnr_y == pytest.approx(psnr(BALL.rgb, back), abs=0.001)
    assert psnr(BALL.rgb, back) >= 35


@pytest.mark.parametrize(("kind", "factor"), [("u2", 1), ("u2", 257), ("f4", 1 / 255)])
def test_exact_colour_costs_the_same_in_any_type(kind, factor):
    rgb = (BALL.rgb * float(factor)).astype(kind)
    (back, summary), (_, expected) = coded(rgb, lossless=True), coded(BALL.rgb, lossless=True)
    assert np.array_equal(back, rgb)
    assert summary.info.bytes.colour < 1.05 * expected.info.bytes.colour + 500


def test_exact_colour_of_more_values_than_a_palette_holds():
    cloud = voxel_cloud(45)
    rgb = cloud.rgb + np.random.default_rng(0).random(cloud.rgb.shape)
    assert len(np.unique(rgb)) > 2**16
    assert np.array_equal(coded(rgb, cloud.xyz, lossless=True)[0], rgb)


@pytest.mark.parametrize(
    ("values", "peak"),
    [
        (np.uint8([3]), 255),
        (np.uint16([200]), 255),
        (np.uint16([900]), 1023),
        (np.int32([-5, 4000]), 4095),
        (np.uint16([65280]), 65535),
        (np.float32([0.4, np.nan, np.inf]), np.float32(0.4)),
        (np.float64([1.02]), 1.02),
        (np.float32([240]), 255),
        (np.float32([260]), 260),
        (np.float32([]), 1),
    ],
)
def test_the_peak_follows_the_values(values, peak):
    assert fit_scale(np.column_stack([values] * 3)).peak == peak
