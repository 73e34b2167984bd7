import json
import math
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from frames import blocks_of, flipped, moving_frame, write_frames
from program import refusal, run, tables

import pcacodec
from pcacodec.evaluation.anchors import Anchors

COUNT = 11  # so that 10.ply must come after 2.ply


@pytest.fixture(autouse=True)
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clouds = [moving_frame(number, radius=6) for number in range(COUNT)]
    write_frames("frames", clouds)
    return clouds


def evaluated(*arguments, **how):
    return json.loads(run("eval", *arguments, "--json", **how).stdout)


def test_frame_by_frame_and_in_the_mean(frames):
    pcacodec.encode_sequence("frames", "show.pcac", fps=30, keyint=4, rate=3, precision=2)
    pcacodec.decode_sequence("show.pcac", "back")
    expected = [pcacodec.evaluate(frames[number], f"back/{number}.ply") for number in range(COUNT)]
    for decoded in ("back", "show.pcac"):
        result = evaluated("frames", decoded)
        found = [(row["cloud"], row["psnr_y"], row["psnr_d2"]) for row in result["rows"]]
        assert found == [(str(number), each.psnr_y, each.psnr_d2) for number, each in enumerate(expected)]
        assert result["mean"]["psnr_d1"] == pytest.approx(np.mean([each.psnr_d1 for each in expected]))
        assert result["mean"]["hausdorff"] == max(each.hausdorff for each in expected)
    sizes = [sum(asdict(frame.bytes).values()) for frame in pcacodec.info("show.pcac").per_frame]
    assert [row["bytes"] for row in result["rows"]] == sizes
    by_frame, (mean,) = tables(run("eval", "frames", "-", input=Path("show.pcac").read_bytes()))
    assert (len(by_frame), mean[:2]) == (COUNT, [f"mean of {COUNT}", f"{result['mean']['psnr_y']:.4f}"])


def test_frames_under_other_names_pair_up_in_order(frames):
    with pcacodec.SequenceWriter("show.pcac", fps=30, lossless=True) as writer:
        for cloud in frames:
            writer.write(cloud)
    assert evaluated("frames", "show.pcac", "--exact")["mean"]["psnr_y"] == math.inf
    os.remove("frames/3.ply")
    assert "11 frames are not those of frames" in refusal("eval", "frames", "show.pcac")


def test_empty_missing_and_damaged_frames(frames):
    pcacodec.write("frames/11.ply", pcacodec.PointCloud(frames[0].points[:0]))
    pcacodec.encode_sequence("frames", "show.pcac", fps=30, keyint=4, attributes_only=True)
    pcacodec.write("frames/12.ply", frames[0])
    done = run("eval", "frames", "show.pcac", "--json", status=1)
    result = json.loads(done.stdout)
    assert len(done.stderr) == 1 and "12.ply: the sequence has no frame" in done.stderr[0]
    assert result["mean"]["psnr_y"] == pytest.approx(np.mean([row["psnr_y"] for row in result["rows"][:COUNT]]))
    data = Path("show.pcac").read_bytes()
    Path("show.pcac").write_bytes(flipped(data, blocks_of(data)[2].start + 9))
    assert "frames 4 to 7 are lost" in refusal("eval", "frames", "show.pcac")
    assert "with a sequence" in refusal("eval", "frames", "frames/0.ply")


def test_a_sweep_of_a_sequence(frames):
    row, _ = evaluated("frames", "--fps", 30, "--keyint", 4, "--rate", 5, "--rate", 2)["rows"]
    pcacodec.encode_sequence("frames", "show.pcac", fps=30, keyint=4, rate=2)
    assert (row["cloud"], row["points"], row["bytes"]) == (
        "frames",
        sum(map(len, frames)),
        os.path.getsize("show.pcac"),
    )
    assert row["psnr_y"] == evaluated("frames", "show.pcac")["mean"]["psnr_y"]
    assert "give its --fps" in refusal("eval", "frames", "--keyint", 4)


def test_the_shipped_anchors_tell_a_sequence_from_its_still():
    anchors = Anchors.named(Path("gpcc"), total=True, moves_points=True)
    assert [curve.codec for curve in anchors.curves("loot", 6_228_947)] == ["ges-v7-trisoup", "vpcc-ra"]
