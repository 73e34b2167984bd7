"""Under `ulimit -v`, a command either works or says that it is out of memory."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import voxel_cloud
from program import COMMAND, after, contents, linux_only, refusal, run, upon

import pcacodec

pytestmark = linux_only

MEGABYTES = range(40, 400, 18)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    pcacodec.write("in/a.laz", voxel_cloud(12))
    pcacodec.write("in/b.ply", voxel_cloud(11))
    pcacodec.encode_file("in/a.laz", "a.pcac", tile_points=500)


def limited(megabytes, command=COMMAND):
    return ["sh", "-c", f'ulimit -v {1000 * megabytes} && exec "$@"', "sh", *command]


@pytest.mark.parametrize(
    "arguments",
    [
        "encode in/a.laz out/a.pcac -T 2",
        "decode a.pcac out/a.laz -T 2",
        "info a.pcac",
        "eval in/a.laz in/b.ply",
        "encode in out -T 2",
    ],
)
def test_each_limit_up_to_one_that_is_enough(arguments):
    failures = 0
    for megabytes in MEGABYTES:
        shutil.rmtree("out", ignore_errors=True)
        os.mkdir("out")
        command = [*limited(megabytes), *arguments.split(), "-q"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode == 0:
            break
        failures += 1
        lines = done.stderr.splitlines()
        assert done.returncode == 1
        assert lines and all(line.endswith(": out of memory") for line in lines), (megabytes, lines)
        if arguments.startswith("encode in out"):
            assert contents("out").keys() < {"a.laz.pcac", "b.ply.pcac"}
        else:
            assert (len(lines), contents("out")) == (1, {})
    assert 0 < failures < len(MEGABYTES)


def test_a_library_that_aborts_is_one_line():
    aborting = after(upon("open", "b.ply", "(os.write(2, b'memory allocation failed'), os.abort())"))
    assert refusal("encode", "in/b.ply", "out.pcac", command=limited(2000, aborting)) == "pcacodec: out of memory"


def test_a_roomy_limit_changes_no_other_ending():
    assert "No such file" in refusal("encode", "absent.ply", "out.pcac", command=limited(2000))
    run("encode", "--no-such-option", command=limited(2000), status=2)
    stream = run("encode", "-", "-", input=Path("in/b.ply").read_bytes(), command=limited(2000)).stdout
    assert stream == pcacodec.encode(pcacodec.read("in/b.ply"))
    stopped = after(upon("open", "b.ply", "(os.kill(os.getppid(), 15), time.sleep(100))"))
    done = run("encode", "in/b.ply", "out.pcac", command=limited(2000, stopped), status=143)
    assert done.stderr == ["pcacodec: terminated"]
