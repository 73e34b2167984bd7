import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import exact_rows, scan_cloud, voxel_cloud
from program import after, contents, linux_only, posix_only, refusal, run, upon

import pcacodec

NAMES = ["=1+1.ply", "deep/er/Scan 2.PCD", "scan.laz", "scan.ply"]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("in/deep/er")
    for seed, name in enumerate(NAMES):
        pcacodec.write(f"in/{name}", voxel_cloud(6, seed))


@pytest.fixture
def many():
    """A folder of twelve clouds. Gives the streams to expect."""
    cloud = voxel_cloud(6)
    os.mkdir("many")
    for number in range(12):
        pcacodec.write(f"many/{number:02}.ply", cloud)
    return {f"{number:02}.ply.pcac": pcacodec.encode(cloud) for number in range(12)}


def encode_many(midway, setup="", **how):
    """Encodes them in two processes. The one that opens the seventh cloud does `midway`."""
    command = after(f"{setup}\n{upon('open', '06.ply', midway)}")
    return run("encode", "many", "out", "-T", 2, command=command, start_new_session=True, **how)


def identities(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def test_a_tree_comes_back_under_its_own_names():
    Path("in/notes.txt").write_text("no cloud")
    Path("in/._scan.ply").write_bytes(b"\0\5\26\7")
    skipped, summary = run("encode", "in", "streams", "--lossless", "-T", 2).stderr
    assert "skipping 1 file " in skipped
    assert summary.startswith("4 files written")
    assert sorted(contents("streams")) == [f"{name}.pcac" for name in NAMES]
    run("decode", "streams", "back", "-T", 2)
    assert sorted(contents("back")) == NAMES
    for name in NAMES:
        assert exact_rows(pcacodec.read(f"back/{name}"), True) == exact_rows(pcacodec.read(f"in/{name}"), True)


def test_bytes_depend_on_neither_threads_nor_company():
    run("encode", "in", "one", "-T", 1)
    run("encode", "in", "two", "-T", 2)
    assert contents("one") == contents("two")
    assert contents("one")["scan.ply.pcac"] == pcacodec.encode(pcacodec.read("in/scan.ply"))


def test_a_bad_file_is_named_and_the_rest_go_on():
    Path("in/bad.ply").write_text("ply\n")
    error, summary = run("encode", "in", "out", "--report", "report.jsonl", status=1).stderr
    assert error.startswith(f"pcacodec: {Path('in/bad.ply')}: ")
    assert "1 failed" in summary
    assert len(contents("out")) == 4
    rows = {Path(row["input"]).name: row for row in map(json.loads, Path("report.jsonl").read_text().splitlines())}
    assert len(rows) == 5
    assert (rows["bad.ply"]["status"], rows["scan.ply"]["status"]) == ("failed", "written")
    assert error.endswith(rows["bad.ply"]["message"])
    assert rows["scan.ply"]["bytes"] == os.path.getsize("out/scan.ply.pcac")


def test_a_second_run_writes_only_what_is_missing():
    for command, source, target, name in (
        ("encode", "in", "out", "scan.ply.pcac"),
        ("decode", "out", "back", "scan.ply"),
    ):
        run(command, source, target)
        whole = contents(target)
        os.remove(f"{target}/{name}")
        kept = identities(target)
        assert re.match(r"1 file written.* 3 already done", run(command, source, target).stderr[-1])
        assert contents(target) == whole
        assert kept.items() < identities(target).items()


def test_a_stream_of_other_origin_is_named_and_kept():
    run("encode", "in", "out")
    before = identities("out")
    assert len(run("encode", "in", "out", "--rate", 2, "-q", status=1).stderr) == 4
    pcacodec.write("in/scan.ply", voxel_cloud(6, seed=99))
    assert "scan.ply.pcac" in refusal("encode", "in", "out", "-q")
    assert identities("out") == before
    run("encode", "in", "out", "-f")
    assert contents("out")["scan.ply.pcac"] == pcacodec.encode(pcacodec.read("in/scan.ply"))


def test_a_cloud_of_other_origin_is_named_and_kept():
    run("encode", "in", "out")
    run("decode", "out", "back")
    assert len(run("decode", "out", "back", "--level", 1, "-q", status=1).stderr) == 4
    os.mkdir("copy")
    for name in "scan.ply", "scan.laz":  # a plain copy has no record of where it came from
        shutil.copyfile(f"back/{name}", f"copy/{name}")
    assert "2 already done" in run("decode", "out", "copy").stderr[-1]
    pcacodec.encode_file("in/scan.ply", "out/scan.ply.pcac", overwrite=True, rate=1)
    assert str(Path("back/scan.ply")) in refusal("decode", "out", "back", "-q")


def test_streams_under_other_names_never_collide():
    os.mkdir("out")
    for name in "a.bin", "a.ply.pcac", "b":
        pcacodec.encode_file("in/scan.ply", f"out/{name}")
    (error,) = run("decode", "out", "back", "-f", "-q", status=1).stderr
    assert "a.bin" in error
    assert "a.ply.pcac" in error
    assert sorted(contents("back")) == ["a.ply", "b.ply"]


def test_a_folder_of_references():
    run("encode", "in", "out", "--attributes-only")
    run("decode", "out", "back", "--geometry", "in")
    assert exact_rows(pcacodec.read("back/scan.laz")) == exact_rows(pcacodec.read("in/scan.laz"))
    originals = contents("in")
    run("decode", "out", "in", "--geometry", "in", "-f", status=1)
    assert contents("in") == originals


def test_a_report_stays_text_and_survives_resuming(monkeypatch):
    def rows():
        with open("../report.csv", newline="") as file:
            return list(csv.DictReader(file))

    monkeypatch.chdir("in")
    run("encode", ".", "../out", "--report", "../report.csv")
    first = rows()
    assert first[0]["input"] == "'=1+1.ply"
    assert float(first[0]["psnr_y"]) > 30
    run("encode", ".", "../out", "--report", "../report.csv")
    assert rows() == [row | {"status": "kept"} for row in first]
    assert "use -f" in refusal("encode", ".", "../elsewhere", "--report", "../report.csv")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("encode in ./in/ -f", "also the input"),
        ("encode in in/scan.ply -f", "must be one too"),
        ("encode in -", "stdout"),
        ("decode in out", "holds no pcacodec streams"),
        ("encode in out --weights absent", "no weights"),
    ],
)
def test_a_bad_request_fails_once(arguments, words):
    assert words in refusal(*arguments.split())


@posix_only
def test_links_and_pipes_in_the_tree():
    os.symlink("..", "in/deep/loop")
    os.symlink("deep/er", "in/alias")
    os.symlink("gone.ply", "in/dangling.ply")
    os.mkfifo("in/pipe.ply")
    (error,) = run("encode", "in", "in/out", "-q", status=1).stderr
    assert "dangling.ply" in error
    assert sorted(contents("in/out")) == sorted(f"{name}.pcac" for name in [*NAMES, "alias/Scan 2.PCD"])


def test_like_notes_are_told_once():
    for seed in range(3):
        pcacodec.write(f"in/float{seed}.ply", scan_cloud(300, seed))
    (note,) = (line for line in run("encode", "in", "out").stderr if "--precision" in line)
    assert "float0.ply" in note
    assert "2 other files" in note


@linux_only
def test_progress_is_plain_lines_off_a_terminal(many):
    eager = "from pcacodec.cli import progress; progress.SECONDS_BETWEEN_LINES = 0.01"
    lines = encode_many("time.sleep(1)", eager).stderr
    assert any(re.fullmatch(r"Encoding: \d+%, \d+ of 12 files, [\d,]+ points/s, \d+:\d\d left", line) for line in lines)


@linux_only
def test_progress_is_a_bar_on_a_terminal(many):
    screen, terminal = os.openpty()
    command = [*after(upon("open", "06.ply'", "time.sleep(2.5)")), "encode", "many", "out"]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}), suppress(OSError):
        os.close(terminal)
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert re.search(rb"\r[^\n]*Encoding.* of 12 files.*12 files written", shown, re.DOTALL)


@linux_only
def test_ctrl_c_leaves_whole_files_and_the_job_resumes(many):
    assert encode_many("(os.killpg(0, 2), time.sleep(100))", status=130).stderr[-1] == "pcacodec: interrupted"
    assert contents("out")
    assert contents("out").items() < many.items()
    run("encode", "many", "out")
    assert contents("out") == many


@linux_only
def test_a_killed_process_costs_no_file(many):
    encode_many("(os.mkdir('killed'), os.kill(os.getpid(), 9))")
    assert os.path.isdir("killed")
    assert contents("out") == many


@posix_only
def test_a_file_that_kills_every_process_fails_alone(many):
    Path("sitecustomize.py").write_text(upon("open", "06.ply'", "os.kill(os.getpid(), 9)"))
    path = os.pathsep.join([os.getcwd(), *sys.path])
    (error,) = run("encode", "many", "out", "-T", 2, "-q", env={"PYTHONPATH": path}, status=1).stderr
    assert re.search("06.ply: .* was killed", error)
    del many["06.ply.pcac"]
    assert contents("out") == many


@linux_only
def test_no_process_outlives_a_killed_job(many):
    encode_many("(os.kill(os.getppid(), 9), time.sleep(1000))", status=-9)  # returns once all have closed stderr
    assert contents("out").items() < many.items()


@pytest.mark.parametrize("flags", [["--visual", "--rate", 3], ["--drop", "intensity"], ["--round", "intensity=16"]])
def test_streams_whose_points_were_changed_are_recognised(flags):
    os.mkdir("scans")
    pcacodec.write("scans/scan.ply", scan_cloud())
    run("encode", "scans", "changed", *flags)
    assert "1 already done" in run("encode", "scans", "changed", *flags).stderr[-1]
    shown = run("info", "changed/scan.ply.pcac").stdout.decode()
    assert ("for the source's 2,000" if "--visual" in flags else f"intensity {flags[0][2:]}") in shown
