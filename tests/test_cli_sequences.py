"""Sequences on the command line."""

import json
import os
import signal
from pathlib import Path

import pytest
from frames import blocks_of, flipped, moving_frame, write_frames
from program import after, contents, posix_only, refusal, run, upon

import pcacodec

ENCODE = "encode", "in", "show.pcac", "--fps", 30, "--keyint", 4, "--lossless"
PARTIAL = ".pcacodec-show.pcac.partial"


@pytest.fixture(autouse=True)
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames("in", (moving_frame(number, radius=8) for number in range(14)))


def whole_stream(**options):
    pcacodec.encode_sequence("in", "whole", **{"fps": 30, "keyint": 4, "lossless": True} | options)
    data = Path("whole").read_bytes()
    os.remove("whole")
    return data


def stopped_by(number):
    """A command that gets a signal as it starts on the third group, once two are in the partial file."""
    wait = f"[time.sleep(0.01) for _ in iter(lambda: os.path.getsize({PARTIAL!r}) < {{}}, False)]"
    two_groups = blocks_of(whole_stream())[2].stop
    return after(
        upon("open", "in/8.ply", f"({wait.format(two_groups)}, os.kill(os.getpid(), {number}), time.sleep(60))")
    )


def test_frames_come_back_under_their_names_in_natural_order():
    Path("in/notes.txt").write_text("take 2")
    note, summary = run(*ENCODE).stderr
    assert "notes.txt" in note and summary.startswith("in -> show.pcac: 14 frames, ")
    os.remove("in/notes.txt")
    run("decode", "show.pcac", "out")
    assert contents("out") == contents("in")
    info = json.loads(run("info", "show.pcac", "--json").stdout)
    assert [frame["name"] for frame in info["per_frame"]] == [f"{number}.ply" for number in range(14)]
    assert sum(info["bytes"].values()) == os.path.getsize("show.pcac")
    text = run("info", "show.pcac").stdout.decode()
    assert "14 at 30 a second" in text and text.splitlines()[-1].endswith("13.ply")


def test_some_frames_to_a_folder_a_file_or_a_pipe():
    stream = run("encode", "in", "-", *ENCODE[3:]).stdout
    run("decode", "-", "out", "--frames", "3:9", input=stream)
    assert contents("out") == {f"{number}.ply": contents("in")[f"{number}.ply"] for number in range(3, 9)}
    assert run("decode", "-", "-", "--frames", 6, input=stream).stdout == Path("in/6.ply").read_bytes()
    run("decode", "-", "last.pcd", "--frames=-1:", input=stream)
    assert pcacodec.read("last.pcd").xyz.tolist() == pcacodec.read("in/13.ply").xyz.tolist()
    assert "14 frames" in run("decode", "-", os.devnull, input=stream).stderr[0]


def test_refusals():
    Path("show.pcac").write_bytes(whole_stream())
    os.mkdir("out")
    Path("out/9.ply").write_text("mine")
    assert "show.pcac already exists" in refusal(*ENCODE)
    assert "also an input" in refusal("encode", "in", "in/3.ply", "--fps", 30, "-f")
    assert "--fps" in refusal("encode", "in", "other", "--keyint", 4)
    assert "not a folder" in refusal("encode", "in/3.ply", "other", "--fps", 30)
    assert "9.ply already exists" in refusal("decode", "show.pcac", "out")
    assert "14 frames do not go into one file" in refusal("decode", "show.pcac", "all.ply")
    assert "which are 0:14" in refusal("decode", "show.pcac", "out", "--frames", "14:20")
    Path("in/2.ply").write_text("ply\n")
    assert "in/2.ply: " in refusal("encode", "in", "other", "--fps", 30)


def test_damage_names_the_lost_frames_and_spares_the_other_groups():
    stream = whole_stream()
    Path("show.pcac").write_bytes(flipped(stream, blocks_of(stream)[2].start + 50))
    lost = "pcacodec: show.pcac: the stream is damaged: frames 4 to 7 are lost: --frames gets the others"
    assert refusal("decode", "show.pcac", "out") == refusal("decode", "show.pcac", "out", "--frames", "7:9") == lost
    run("decode", "show.pcac", "out", "--frames", ":4")
    run("decode", "show.pcac", "out", "--frames", "8:")
    assert len(contents("out")) == 10 and contents("out").items() < contents("in").items()


@posix_only
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_encode_goes_on(number, status):
    run(*ENCODE, "-T", 1, command=stopped_by(number), status=status)
    assert sorted(os.listdir()) == [PARTIAL, "in"]
    with open(PARTIAL, "ab") as file:
        file.write(b"\x90\x20half a group" * 2000)
    assert "had coded 8 of the frames" in run(*ENCODE, "--verify").stderr[0]
    assert sorted(os.listdir()) == ["in", "show.pcac"]
    assert Path("show.pcac").read_bytes() == whole_stream()


@posix_only
def test_what_changed_since_the_stop_is_coded_again():
    run(*ENCODE, "-T", 1, command=stopped_by(signal.SIGKILL), status=-9)
    stopped = Path(PARTIAL).read_bytes()
    assert len(run(*ENCODE[:-1]).stderr) == 1
    assert Path("show.pcac").read_bytes() == whole_stream(lossless=False)
    Path(PARTIAL).write_bytes(stopped)
    pcacodec.write("in/5.ply", moving_frame(5, radius=8, seed=1))
    assert "had coded 4 of the frames" in run(*ENCODE, "-f").stderr[0]
    assert Path("show.pcac").read_bytes() == whole_stream()


@posix_only
def test_a_link_in_place_of_the_partial_file_is_not_written_through():
    os.symlink("in/0.ply", PARTIAL)
    assert "cannot write show.pcac" in refusal(*ENCODE)
