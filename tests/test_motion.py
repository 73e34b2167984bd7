"""Prediction from the frame before, through the interfaces that a sequence uses."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import plain_colour
import plain_occupancy
import pytest
from conftest import voxel_cloud
from hypothesis import given, settings
from hypothesis import strategies as st
from moving import Cells, Exact, Lossy, blob, round_trip

from pcacodec import StreamError, WeightsError
from pcacodec.colour import PRESETS
from pcacodec.colour.interpolated import COARSE, Interpolated
from pcacodec.colour.multiscale import Multiscale
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.weights import load_weights
from pcacodec.motion.history import History, rate_offset
from pcacodec.motion.pyramid import Pyramid
from pcacodec.motion.tracking import track
from pcacodec.training.weights import save_weights

CODERS = [Cells, Lossy, Exact]
each_coder = pytest.mark.parametrize("kind", CODERS)


def sizes(coder, frames, origins=None):
    return [len(payload) for payload, _ in round_trip(coder, frames, origins)]


def size_alone(coder, frame):
    return len(coder.encode(*frame, None)[0])


@pytest.fixture(scope="module")
def frames():
    return [blob(np.array([1.3, -0.6, 2.2]) * time, 0.02 * time) for time in range(3)]


def test_geometry_alone_shows_the_motion(frames):
    before, now = Pyramid(blob()[0]), Pyramid(blob((3.5, -2.25, 1))[0])
    keys = now.keys(0)
    moves = track(before, now).origins(keys, 0) / 16 - to_cells(keys)
    assert np.linalg.norm(moves - (-3.5, 2.25, -1), axis=1).mean() < 0.4


def test_a_frame_that_stands_still_has_no_motion(frames):
    keys = frames[0][0]
    assert np.array_equal(track(Pyramid(keys), Pyramid(keys)).origins(keys, 0), 16 * to_cells(keys))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("kind", "share"), [(Cells, 0.9), (Lossy, 0.4), (Exact, 0.95)])
def test_a_key_frame_is_a_still_and_predicted_frames_are_smaller(frames, kind, share, preset):
    coder = kind(preset)
    (key, _), *predicted = round_trip(coder, frames)
    assert key == coder.encode(*frames[0], None)[0]
    assert max(len(payload) for payload, _ in predicted) < share * len(key)


def test_predicted_colour_keeps_its_quality(frames):
    decoded = [colours for _, colours in round_trip(Lossy(), frames)]
    key, *predicted = (np.square(near - rgb).mean() for near, (_, rgb) in zip(decoded, frames, strict=True))
    assert max(predicted) < 1.3 * key


def test_a_turn_that_only_colour_shows_is_followed():
    key, predicted = sizes(Lossy(), [blob(lumps=0), blob(lumps=0, turn=0.05)])
    assert predicted < 0.5 * key


@each_coder
def test_a_repeated_frame_costs_little(frames, kind):
    key, repeated = sizes(kind(), [frames[0]] * 2)
    assert repeated < 0.2 * key


@each_coder
@pytest.mark.parametrize("other", ["ball", "paint", "dust"])
def test_a_cut_costs_what_the_frame_does_alone(frames, kind, other):
    rng = np.random.default_rng(0)
    keys, rgb = {
        "ball": blob((5, 3, 0), radius=30, seed=1),
        "paint": (frames[0][0], rng.permutation(frames[0][1])),
        "dust": (np.unique(to_keys(rng.integers(100, size=(20_000, 3)))), None),
    }[other]
    frame = keys, rng.integers(256, size=(len(keys), 3)).astype(np.float32) if rgb is None else rgb
    assert sizes(kind(), [frames[0], frame])[1] <= 1.02 * size_alone(kind(), frame)


@each_coder
def test_the_grid_may_move(frames, kind):
    keys = to_keys(to_cells(frames[1][0]) + np.array([1000, 37, 0]))
    moved = np.sort(keys), frames[1][1][np.argsort(keys)]
    predicted = sizes(kind(), [frames[0], moved], [(0, 0, 0), (-1000, -37, 0)])[1]
    assert predicted < 0.95 * size_alone(kind(), moved)
    assert sizes(kind(), [frames[0], moved], [(0, 0, 0), (2**40, 0, 0)])[1] == size_alone(kind(), moved)


@each_coder
def test_a_frame_can_be_coded_again_or_left_out(frames, kind):
    coder, history = kind(), History()
    coder.encode(*frames[0], history)
    history = history.next()
    after_a_gap = history.next()
    first = coder.encode(*frames[1], history)[0]
    assert coder.encode(*frames[1], history.again())[0] == coder.encode(*frames[1], after_a_gap)[0] == first


@st.composite
def clips(draw):
    """Frames from single points and heaps of duplicates to the deepest grid, each near the one before or not."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    top, frames = 2**21 - 1, []
    sphere = voxel_cloud(10).xyz.astype(int)
    for number in range(3):
        if number == 0 or rng.random() < 0.2:
            dust = rng.integers(2 ** draw(st.integers(0, 21)), size=(draw(st.sampled_from([1, 2, 50, 3000])), 3))
            cells = draw(st.sampled_from([dust, sphere, top - sphere, np.vstack([dust, sphere, sphere])]))
            rgb = (128 + 127 * np.sin(cells / rng.uniform(0.3, 9))).round().astype(np.float32)
        cells = (cells + rng.integers(-1, 2, 3) * rng.integers(2)).clip(0, top)
        keys = to_keys(cells)
        frames.append((np.sort(keys), rgb[np.argsort(keys)]))
    return frames


@settings(max_examples=60, deadline=None, derandomize=True)
@given(clips(), st.sampled_from(PRESETS), st.integers(-2, 12))
def test_any_frames_come_back(clip, preset, rate):
    for coder in (Cells(preset), Lossy(preset, rate=rate), Exact()):
        assert all(np.isfinite(decoded).all() for _, decoded in round_trip(coder, clip))


@each_coder
def test_damaged_payloads_do_no_harm(kind):
    frames, coder, rng = [blob(radius=14), blob((1, 0.5, 0), 0.1, radius=14)], kind("fast"), np.random.default_rng(0)
    (key, _), (payload, promised) = round_trip(coder, frames)
    history = History()
    coder.decode(frames[0][0], key, history)
    refused = 0
    for _ in range(60):
        damaged = bytearray(payload)
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        try:
            assert np.isfinite(coder.decode(frames[1][0], bytes(damaged), history.next())).all()
        except (StreamError, WeightsError):
            refused += 1
    assert refused > 30
    assert np.array_equal(coder.decode(frames[1][0], payload, history.next()), promised)


@pytest.mark.parametrize(("kind", "name"), [(Cells, "geometry"), (Lossy, "multiscale")])
def test_a_predicted_frame_names_its_weights(frames, kind, name, tmp_path):
    save_weights(f"{name}-inter-default", tmp_path, dict(load_weights(f"{name}-inter-best").tensors))
    history = History()
    (key, _), (payload, _) = round_trip(kind(weights=tmp_path), frames[:2])
    kind().decode(frames[0][0], key, history)
    with pytest.raises(WeightsError, match="not installed"):
        kind().decode(frames[1][0], payload, history.next())


@pytest.mark.parametrize(("kind", "name"), [(Cells, "geometry"), (Lossy, "multiscale")])
def test_weights_for_predicted_frames_do_not_code_a_still(frames, kind, name, tmp_path):
    save_weights(f"{name}-default", tmp_path, dict(load_weights(f"{name}-inter-default").tensors))
    with pytest.raises(WeightsError, match="mixed up"):
        kind(weights=tmp_path).encode(*frames[0], None)


def test_the_specification_decodes_predicted_occupancy():
    frames = [blob((0.7 * time, 0, -1.2 * time), radius=18) for time in range(2)]
    payloads = [payload for payload, _ in round_trip(Cells("fast"), frames)]
    decoded = plain_occupancy.decode_frames(
        load_weights("geometry-fast"), load_weights("geometry-inter-fast"), payloads
    )
    assert list(decoded) == [keys.tolist() for keys, _ in frames]


@pytest.mark.parametrize(
    ("kind", "rate", "radius", "count"), [(Lossy, 3, 12, 2), (Lossy, 5.5, 5, 3), (Exact, None, 5, 2)]
)
def test_the_specification_decodes_predicted_colour(kind, rate, radius, count):
    """The ball turns, which needs a correction. Two points share a cell, and two have nothing near in the past.

    The low rate ends early.
    """
    frames = [blob((0.4 * time, 0, 0), 0.12 * time, radius=radius, lumps=0) for time in range(count)]
    keys, rgb = frames[-1]
    frames[-1] = np.append(keys, [keys[-1], *to_keys(np.array([[36, 36, 36], [999] * 3]))]), np.vstack([rgb, rgb[:3]])
    payloads, promised = zip(*round_trip(kind("fast", rate=rate) if rate else kind(), frames), strict=True)
    names = ("multiscale-fast", "multiscale-inter-fast") if rate else ("lossless", "lossless-inter")
    coded = [(keys.tolist(), payload) for (keys, _), payload in zip(frames, payloads, strict=True)]
    decoded = plain_colour.decode_frames(*map(load_weights, names), coded, rate)
    assert all(np.array_equal(*pair) for pair in zip(decoded, promised, strict=True))
    assert len(payloads[1]) < len(payloads[0])


@pytest.mark.parametrize("rates", [(2, 2, 2), (2, 8, 2)])
def test_coarse_colour_is_predicted_on_a_moving_grid_and_may_turn_fine(frames, rates):
    model, writing, reading, lengths = Interpolated(Multiscale("default")), History(), History(), []
    for time, ((keys, rgb), rate) in enumerate(zip(frames, rates, strict=True)):
        writing.origin = reading.origin = (-128 * time, 0, 0)
        keys = to_keys(to_cells(keys) + np.array([128 * time, 0, 0]))
        streams, promised = model.encode(keys, rgb, rate, writing)
        assert np.array_equal(model.decode(keys, streams, rate, reading), promised)
        assert (streams[0][0] == COARSE) == (rate == 2)
        writing, reading = writing.next(), reading.next()
        lengths.append(len(streams[0]))
    assert lengths[2] < 0.5 * lengths[0]


def test_the_plain_build_writes_the_same_bytes():
    program = "from moving import *; print(round_trip(Lossy(), [blob(radius=15), blob(turn=0.05, radius=15)])[1][0])"
    environment = os.environ | {"PCACODEC_SIMD": "plain"}
    find_helpers = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    printed = subprocess.check_output([sys.executable, "-c", f"{find_helpers}; {program}"], env=environment)
    assert printed.decode().strip() == str(round_trip(Lossy(), [blob(radius=15), blob(turn=0.05, radius=15)])[1][0])


def test_only_a_key_frame_that_others_lean_on_gets_finer_steps():
    assert rate_offset(0, 32) > rate_offset(1, 32) == rate_offset(31, 32) == rate_offset(0, 1) == 0
