"""Frames that are predicted from the frame before, through the whole pipeline."""

import numpy as np
import pytest
import safetensors.numpy
from conftest import exact_rows, scan_cloud
from frames import moving_frame, sequence_of

import pcacodec
from pcacodec import PointCloud, SequenceReader
from pcacodec.core.weights import SHIPPED

FRAMES = [moving_frame(number, radius=24) for number in range(4)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "show.pcac"


def with_positions(cloud, xyz):
    return PointCloud.from_arrays(xyz, cloud.rgb)


def sizes(clouds, path, **options):
    """The (n, 2) bytes of each frame's geometry and colour."""
    frames = pcacodec.info(sequence_of(clouds, path, **options)).per_frame
    return np.array([(frame.bytes.geometry, frame.bytes.colour) for frame in frames])


def last_frames_share(clouds, path, **options):
    """Of what its geometry and its colour take when it is coded alone."""
    return sizes(clouds, path, verify=True, **options)[-1] / sizes(clouds[-1:], path, **options)[0]


@pytest.mark.parametrize(
    "options", [{"lossless": True}, {"rate": 5}, {"visual": True}, {"psnr": 38}, {"tile_points": 4000}]
)
def test_a_frame_that_stands_still_costs_little(options, path):
    assert np.all(last_frames_share([FRAMES[0]] * 3, path, **options) < 0.7)


def test_colour_follows_motion_without_drift(path):
    assert last_frames_share(FRAMES, path, rate=4)[1] < 0.7
    backs = SequenceReader(sequence_of(FRAMES * 3, path, rate=4))
    psnrs = [pcacodec.evaluate(frame, back).psnr_y for frame, back in zip(FRAMES * 3, backs, strict=True)]
    assert min(psnrs) > pcacodec.evaluate(FRAMES[0], pcacodec.decode(pcacodec.encode(FRAMES[0], rate=4))).psnr_y - 2


@pytest.mark.parametrize(
    "places",
    [
        lambda xyz, number: xyz - 2 * number + 3,  # the grid's origin jumps as the ball crosses zero
        lambda xyz, number: (xyz + number).astype(np.float64) * 0.0123456789 + 7.7,
        lambda xyz, number: xyz + np.random.default_rng(number).uniform(0.4, 0.6, xyz.shape).astype(np.float32),
    ],
)
def test_frames_need_not_share_their_own_grids(places, path):
    clouds = [with_positions(FRAMES[0], places(FRAMES[0].xyz, number)) for number in range(3)]
    assert last_frames_share(clouds, path, rate=5)[1] < 0.7
    assert list(map(exact_rows, SequenceReader(sequence_of(clouds, path)))) == list(map(exact_rows, clouds))


def test_visual_scans_share_their_voxels(path):
    scans = [PointCloud.from_arrays(scan.xyz, scan.rgb) for scan in map(scan_cloud, (6000, 6600, 5500))]
    backs = SequenceReader(sequence_of(scans, path, visual=True, rate=3, verify=True))
    assert len({round(float(np.diff(np.unique(back.xyz[:, 0])).min()), 5) for back in backs}) == 1


@pytest.mark.parametrize("options", [{"lossless": True}, {"visual": True, "rate": 4}])
def test_an_empty_frame_does_not_end_prediction(options, path):
    assert np.all(last_frames_share([FRAMES[0], PointCloud(FRAMES[0].points[:0]), FRAMES[0]], path, **options) < 0.7)


def test_a_cut_costs_no_more_than_a_key_frame(path):
    other = moving_frame(0, radius=30, seed=5)
    assert (
        sizes([*FRAMES[:2], other], path, lossless=True)[-1].sum() <= 1.02 * sizes([other], path, lossless=True).sum()
    )


def test_frames_that_outgrow_their_regions_come_back_in_any_box(path):
    far = with_positions(FRAMES[1], FRAMES[1].xyz + 40)
    clouds = [FRAMES[0], FRAMES[1], far, far, moving_frame(0, radius=5), FRAMES[2]]
    data, box = sequence_of(clouds, path, lossless=True, tile_points=2000), (0, 0, 0, 60, 22, 99)
    for cloud, back in zip(clouds, SequenceReader(data, box=box), strict=True):
        assert back.points.tobytes() == cloud.points[np.all(cloud.xyz <= box[3:], axis=1)].tobytes()


def test_a_preview_has_the_mean_colours_of_the_decoded_frame(path):
    data = sequence_of(FRAMES, path, rate=4)
    whole, preview = SequenceReader(data)[3], SequenceReader(data, level=3)[3]
    assert len(preview) == len(np.unique(whole.xyz // 8, axis=0))
    for xyz, rgb in zip(preview.xyz, preview.rgb, strict=True):
        assert np.abs(whole.rgb[np.all(whole.xyz // 8 == xyz // 8, axis=1)].mean(axis=0) - rgb).max() <= 0.5


def test_weights_that_only_predicted_frames_use(path, tmp_path):
    tensors = safetensors.numpy.load_file(SHIPPED / "multiscale-inter-default.safetensors")
    safetensors.numpy.save_file(tensors | {"note": np.zeros(1)}, tmp_path / "multiscale-inter-default.safetensors")
    data = sequence_of(FRAMES[:2], path, weights=tmp_path)
    assert len(SequenceReader(data, weights=tmp_path)[1]) == len(FRAMES[1])
    with pytest.raises(pcacodec.WeightsError, match="multiscale-inter-default"):
        SequenceReader(data)[1]
