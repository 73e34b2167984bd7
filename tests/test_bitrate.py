"""Holding a bitrate."""

from pathlib import Path

import numpy as np
import pytest
from frames import moving_frame, sequence_of, write_frames

import pcacodec
from pcacodec import OptionError, PointCloud, SequenceReader
from pcacodec.pipeline.encoder import Encoder

FPS, BITRATE = 16, 110_000
FRAMES = [moving_frame(abs(number % 16 - 8), radius=18) for number in range(50)]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_held(data, bitrate):
    frames = pcacodec.info(data).per_frame
    assert 8 * len(data) * FPS / len(frames) == pytest.approx(bitrate, rel=0.03)
    seconds = np.convolve([sum(vars(frame.bytes).values()) for frame in frames], np.ones(FPS), "valid")
    assert 8 * seconds == pytest.approx(bitrate, rel=0.25)


def test_quality_is_steady_and_few_frames_are_coded_twice(monkeypatch):
    tries, write = [], Encoder.write
    monkeypatch.setattr(Encoder, "write", lambda *arguments: tries.append(1) or write(*arguments))
    data = sequence_of(FRAMES, "show.pcac", fps=FPS, keyint=24, visual=True, bitrate="110k")
    assert_held(data, BITRATE)
    assert len(tries) < 1.8 * len(FRAMES)
    psnrs = [pcacodec.evaluate(frame, back).psnr_y for frame, back in zip(FRAMES, SequenceReader(data), strict=True)]
    assert np.std(psnrs) < 0.7
    assert psnrs[24] == pytest.approx(np.mean(psnrs[20:24]), abs=1.2)
    assert psnrs[48] == pytest.approx(np.mean(psnrs[44:48]), abs=1.2)  # a last group of only two frames


def test_the_bytes_depend_neither_on_the_workers_nor_on_a_stop():
    options = {"fps": FPS, "keyint": 4, "visual": True, "bitrate": BITRATE, "preset": "fast"}
    pcacodec.encode_sequence(write_frames("in", FRAMES[:35]), "whole", threads=2, **options)
    assert_held(Path("whole").read_bytes(), BITRATE)
    Path(".pcacodec-again.partial").write_bytes(Path("whole").read_bytes()[:-3000])
    with pcacodec.SequenceWriter("again", threads=1, **options) as writer:
        for number in range(35):
            writer.write(f"in/{number}.ply")
    assert writer.summary.notes == ("went on from a stopped run, which had coded 16 of the frames",)
    assert Path("again").read_bytes() == Path("whole").read_bytes()


def test_a_cut_to_a_larger_scene():
    clouds = FRAMES[:20] + [moving_frame(number, radius=26, seed=1) for number in range(20)]
    assert_held(sequence_of(clouds, "show.pcac", fps=FPS, keyint=40, visual=True, bitrate=BITRATE), BITRATE)


def test_empty_frames_do_not_drive_the_rate_up():
    empty = PointCloud(FRAMES[0].points[:0])
    data = sequence_of(
        [empty] * 3 + FRAMES[:8] + [empty] * 3 + FRAMES[8:18], "show.pcac", fps=FPS, bitrate=BITRATE, visual=True
    )
    assert_held(data, BITRATE)
    backs = [back for back in SequenceReader(data) if len(back)]
    assert np.ptp([pcacodec.evaluate(frame, back).psnr_y for frame, back in zip(FRAMES, backs, strict=False)]) < 6


def test_frames_without_colour():
    clouds = [PointCloud.from_arrays(frame.xyz) for frame in FRAMES[:24]]
    assert_held(sequence_of(clouds, "show.pcac", fps=FPS, visual=True, bitrate=10_000), 10_000)


def test_without_visual_colour_takes_what_exact_positions_leave():
    data = sequence_of(FRAMES[:16], "show.pcac", fps=FPS, bitrate=150_000)
    assert_held(data, 150_000)
    assert SequenceReader(data)[15].xyz.tolist() == FRAMES[15].xyz.tolist()
    with pytest.raises(OptionError, match=r"out of reach: .* need \d+\.\d kbit/s\. `visual` goes lower"):
        sequence_of(FRAMES[:4], "low.pcac", fps=FPS, bitrate=10_000)
    assert not Path("low.pcac").exists()


def test_a_bitrate_that_no_quality_takes_is_noted():
    summary = pcacodec.encode_sequence(write_frames("in", FRAMES[:2]), "show.pcac", fps=FPS, visual=True, bitrate="1G")
    assert summary.notes[0].startswith("`bitrate` was not met closely") and summary.psnr_y > 55
