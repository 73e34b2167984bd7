"""Each fault gives one line and a status, and leaves every file as it was: `refusal` checks all three."""

import os
import signal
from pathlib import Path

import pytest
from conftest import voxel_cloud
from program import after, contents, linux_only, posix_only, refusal, run, upon

import pcacodec

JOBS = [("encode", "in.ply", "old.bin"), ("decode", "in.bin", "old.ply")]
HEADER = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{}end_header\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pcacodec.write("in.ply", voxel_cloud())
    pcacodec.encode_file("in.ply", "in.bin")
    for name in "old.bin", "old.ply", "old.laz":
        Path(name).write_text("precious")


def limited(resource, amount):
    return after(f"import resource; resource.setrlimit(resource.RLIMIT_{resource}, ({amount}, {amount}))")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("encode absent.ply out.bin", "absent.ply: No such file"),
        ("decode absent.bin out.ply", "absent.bin: No such file"),
        ("encode in.bin out.bin", "pcacodec stream"),
        ("decode in.ply out.ply", "in.ply: not a pcacodec stream"),
        ("decode in.bin out.xyz", ".ply"),
        ("encode in.ply old.bin", "use -f"),
        ("decode in.bin old.ply", "use -f"),
        ("sample old.ply", "use -f"),
        ("encode in.ply absent/out.bin", "no folder absent"),
        ("encode in.ply out.bin --rate 8", "1 to 7"),
        ("encode in.ply out.bin --rate 3 --lossless", "exclude each other"),
        ("encode in.ply out.bin --weights absent", "no weights"),
        ("encode in.ply out.bin --report in.ply -f", "also an input"),
    ],
)
def test_a_bad_request_is_named(arguments, words):
    assert words in refusal(*arguments.split())


def test_a_truncated_cloud():
    Path("cut.ply").write_bytes(Path("in.ply").read_bytes()[:-40])
    assert "truncated" in refusal("encode", "cut.ply", "old.bin", "-f")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 4]) + data[-8:], "damaged"),
        (lambda data: data[:4] + bytes([data[4] + 1]) + data[5:], "a newer pcacodec"),
    ],
)
def test_a_spoilt_stream(spoil, words):
    Path("bad.bin").write_bytes(spoil(Path("in.bin").read_bytes()))
    assert words in refusal("decode", "bad.bin", "old.ply", "-f")
    assert words in refusal("info", "bad.bin")


def test_force_overwrites():
    run("encode", "in.ply", "old.bin", "-f")
    assert Path("old.bin").read_bytes() == Path("in.bin").read_bytes()


@posix_only
def test_the_input_is_never_the_output():
    os.symlink("in.ply", "soft.ply")
    os.link("in.ply", "hard.ply")
    for name in "./in.ply", "soft.ply", "hard.ply":
        assert "also an input" in refusal("encode", "in.ply", name, "-f")
    with open("in.ply", "rb") as redirected:
        assert "also an input" in refusal("encode", "-", "in.ply", "-f", stdin=redirected)


@posix_only
@pytest.mark.parametrize(
    ("arguments", "victim"),
    [
        ("decode in.bin -", "in.bin"),
        ("decode in.bin /dev/stdout -f", "in.bin"),
        ("decode - -", "in.bin"),
        ("encode in.ply -", "in.ply"),
        ("encode in.ply out.bin --report -", "in.ply"),
        ("encode in.ply out.bin --report /dev/stdout", "in.ply"),
        ("info in.bin", "in.bin"),
        ("eval in.ply in.ply", "in.ply"),
    ],
)
def test_stdout_is_never_appended_to_an_input(arguments, victim):
    with open(victim, "rb") as reading, open(victim, "ab") as appending:
        assert "also an input" in refusal(*arguments.split(), stdin=reading, stdout=appending)


@pytest.mark.parametrize(
    "arguments",
    [
        "encode in.ply new.bin",
        "decode in.bin new.ply",
        "sample new.ply",
        f"encode in.ply {os.devnull} -q --report new.csv",
        "eval in.ply in.ply --csv new.csv",
        "eval in.ply in.ply --render new.png",
    ],
)
def test_a_file_that_appears_at_the_last_moment_is_not_replaced(arguments):
    name = arguments.split()[-1]
    if name.endswith(".png"):
        pytest.importorskip("matplotlib")
    rival = after("import pathlib\n" + upon("os.link", name, f"pathlib.Path({name!r}).write_text('rival')"))
    (line,) = run(*arguments.split(), command=rival, status=1).stderr
    assert "already exists" in line
    assert Path(name).read_text() == "rival"


@posix_only
@pytest.mark.parametrize(
    "arguments",
    [
        "encode . loop",
        "encode . loop/out",
        "encode in.ply loop -f",
        "encode in.ply loop/",
        "encode loop out.bin",
        "encode in.ply out.bin --report loop",
        "encode in.ply out.bin --weights loop",
        "decode in.bin out.ply --geometry loop",
        "info loop",
        "sample loop/out.ply",
        "eval in.ply in.ply --csv loop",
        "eval . loop",
    ],
)
def test_a_link_that_leads_to_itself(arguments):
    os.symlink("loop", "loop")
    os.remove("old.laz")
    os.remove("old.ply")
    refusal(*arguments.split())


@posix_only
def test_a_name_cannot_break_the_line():
    assert r"two\nlines\x1b[2J.ply" in refusal("encode", "two\nlines\x1b[2J.ply", "out.bin")


@posix_only
@pytest.mark.parametrize("job", [*JOBS, ("decode", "in.bin", "old.laz")])
def test_a_disk_that_fills(job):
    assert f"cannot write {job[2]}" in refusal(*job, "-f", command=limited("FSIZE", 600))


@linux_only
def test_a_full_device():
    assert "No space left" in refusal("encode", "in.ply", "/dev/full")
    with open("/dev/full", "wb") as full:
        assert "No space left" in refusal("encode", "in.ply", "-", stdout=full)
        assert "No space left" in refusal("info", "in.bin", stdout=full)


@linux_only
def test_an_unwritable_folder():
    os.mkdir("locked", 0o500)
    folder = "/proc" if os.geteuid() == 0 else "locked"  # root may write anywhere else
    assert f"cannot write {folder}/out.bin" in refusal("encode", "in.ply", f"{folder}/out.bin")


@posix_only
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("number", "word"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")])
def test_a_request_to_stop_at_the_last_moment(job, number, word):
    before = contents()
    done = run(
        *job, "-f", command=after(upon("os.rename", ".partial", f"os.kill(os.getpid(), {number})")), status=128 + number
    )
    assert done.stderr == [f"pcacodec: {word}"]
    assert contents() == before


@posix_only
@pytest.mark.parametrize("job", JOBS)
def test_a_killed_process(job):
    before = contents()
    run(*job, "-f", command=after(upon("os.rename", ".partial", "os.kill(os.getpid(), 9)")), status=-9)
    assert before.items() <= contents().items()
    assert all(name.startswith(".pcacodec-") for name in contents().keys() - before.keys())


@linux_only
@pytest.mark.parametrize(
    ("header", "words"),
    [
        (HEADER.format("binary_little_endian", 10**10, ""), "truncated"),
        (HEADER.format("ascii", 10**10, ""), "truncated"),
        (HEADER.format("ascii", 10**13, ""), "limit"),
        (HEADER.format("ascii", 1, "".join(f"property float p{i}\n" for i in range(5000))), "limit"),
    ],
    ids=["binary count", "text count", "points", "properties"],
)
def test_false_promises_are_refused_within_a_gigabyte(header, words):
    Path("greedy.ply").write_text(header + "1 2 3\n" * 4)
    assert words in refusal("encode", "greedy.ply", "out.bin", command=limited("AS", 10**9))


@linux_only
def test_ordinary_work_fits_within_a_gigabyte():
    run("encode", "in.ply", "out.bin", command=limited("AS", 10**9))
    assert Path("out.bin").read_bytes() == Path("in.bin").read_bytes()
