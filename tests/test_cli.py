import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import exact_rows, scan_cloud, voxel_cloud
from program import COMMAND, after, posix_only, refusal, run

import pcacodec


@pytest.fixture(autouse=True)
def cloud(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cloud = voxel_cloud()
    pcacodec.write("in.ply", cloud)
    return cloud


def test_the_quick_start():
    run("sample", "sample.ply")
    (line,) = run("encode", "sample.ply", "out.bin", "--rate", 3).stderr
    run("decode", "out.bin", "back.ply")
    original, back = pcacodec.read("sample.ply"), pcacodec.read("back.ply")
    assert np.array_equal(np.unique(original.xyz, axis=0), np.unique(back.xyz, axis=0))
    assert f"{len(original):,} points, {os.path.getsize('out.bin'):,} bytes" in line
    claimed = re.search(
        r"geometry [\d.]+ bpp, colour [\d.]+ bpp, order kept, positions exact, Y-PSNR ([\d.]+) dB$", line
    )[1]
    measured = json.loads(run("eval", "sample.ply", "back.ply", "--json").stdout)["psnr_y"]
    assert float(claimed) == pytest.approx(measured, abs=0.006)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--verify", {}),
        ("--rate 2.5 --preset fast --keep-order -T 1", {"rate": 2.5, "preset": "fast", "keep_order": True}),
        ("--psnr 35 --bits 4", {"psnr": 35, "bits": 4}),
        ("--bpp 1.5 --precision 2", {"bpp": 1.5, "precision": 2}),
        ("--lossless --tile-points 500", {"lossless": True, "tile_points": 500}),
    ],
)
def test_options_mean_what_they_do_in_python(cloud, flags, options):
    run("encode", "in.ply", "out.bin", *flags.split())
    assert Path("out.bin").read_bytes() == pcacodec.encode(cloud, **options)


@pytest.mark.parametrize(
    ("flags", "options"),
    [("--ascii", {}), ("--level 2", {"level": 2}), ("--box -inf -1 0 12 12 inf", {"box": (-1, -1, 0, 12, 12, 99)})],
)
def test_decoding_options(cloud, flags, options):
    pcacodec.encode_file("in.ply", "out.bin")
    run("decode", "out.bin", "back.ply", *flags.split())
    assert np.array_equal(pcacodec.read("back.ply").points, pcacodec.decode("out.bin", **options).points)
    assert (b"format ascii" in Path("back.ply").read_bytes()) == (flags == "--ascii")


def test_attributes_only_needs_the_right_geometry(cloud):
    pcacodec.write("wrong.ply", voxel_cloud(radius=11))
    run("encode", "in.ply", "out.bin", "--attributes-only")
    assert "--geometry" in refusal("decode", "out.bin", "back.ply")
    refusal("decode", "out.bin", "back.ply", "--geometry", "wrong.ply")
    assert "also an input" in refusal("decode", "out.bin", "in.ply", "--geometry", "in.ply", "-f")
    run("decode", "out.bin", "back.ply", "--geometry", "in.ply")
    assert exact_rows(pcacodec.read("back.ply")) == exact_rows(cloud)


def test_pipes_carry_only_data(cloud):
    stream = run("encode", "-", "-", input=Path("in.ply").read_bytes()).stdout
    assert stream == pcacodec.encode(cloud)
    back = run("decode", "-", "-", input=stream).stdout
    assert np.array_equal(pcacodec.read(back).points, pcacodec.decode(stream).points)


def test_info_adds_up(cloud):
    stream = pcacodec.encode(cloud)
    info = json.loads(run("info", "-", "--json", input=stream).stdout)
    assert (info["version"], info["model"], info["points"]) == (2, "multiscale", len(cloud))
    assert list(info["bytes"]) == ["header", "geometry", "colour", "other"]
    assert sum(info["bytes"].values()) == len(stream)
    assert re.search(rf"total +{len(stream):,} bytes", run("info", "-", input=stream).stdout.decode())


def test_a_file_goes_into_a_folder_under_its_own_name():
    os.mkdir("out")
    run("encode", "in.ply", "out")
    run("decode", "out/in.ply.pcac", "out/")
    assert sorted(os.listdir("out")) == ["in.ply", "in.ply.pcac"]


def test_costly_positions_are_pointed_out():
    scan = scan_cloud()
    pcacodec.write("scan.ply", scan)
    note, _ = run("encode", "scan.ply", "exact.bin").stderr
    assert "--precision" in note
    (line,) = run("encode", "scan.ply", "rounded.bin", "--precision", 0.02).stderr
    assert 0.009 < float(line.rpartition("moved by at most ")[2]) <= 0.01


def test_how_much_is_said():
    assert run("encode", "in.ply", os.devnull, "-q").stderr == []
    assert len(run("encode", "in.ply", os.devnull, "-v").stderr) == 2
    refusal("encode", "absent.ply", "out.bin", "-q")
    assert run("encode", "absent.ply", "out.bin", "-qq", status=1).stderr == []


def test_help_version_and_usage():
    assert run("--version").stdout.decode().strip() == f"pcacodec {pcacodec.__version__}"
    for command in [], ["encode"], ["decode"], ["info"]:
        assert b"Examples:" in run(*command, "--help").stdout
    assert "OUT" in run("encode", "in.ply", status=2).stderr[-1]


@pytest.mark.parametrize("command", ["encode", "decode"])
def test_help_shows_a_few_main_options_first(command):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", run(command, "--help").stdout.decode(), re.MULTILINE)
    title, first = sections[0]
    assert title == "Main options"
    assert len(re.findall(r"^  -", first, re.MULTILINE)) == 3
    assert "--help" in sections[-1][1]


def test_the_verbose_version_names_the_vector_build():
    for flags in ["--version", "-v"], ["-v", "--version"], ["-Vv"]:
        lines = run(*flags, env={"PCACODEC_SIMD": "plain"}).stdout.decode().splitlines()
        assert lines == [f"pcacodec {pcacodec.__version__}", "vector build: plain"]


@pytest.mark.parametrize("arguments", ["--version -v", "encode in.ply out.bin", "encode . out", "eval in.ply in.ply"])
def test_an_unknown_vector_build_is_refused(arguments):
    assert "PCACODEC_SIMD is 'mmx'" in refusal(*arguments.split(), env={"PCACODEC_SIMD": "mmx"})


def test_the_librarys_argument_names_become_the_commands_flags():
    Path("taken.bin").touch()
    assert refusal("encode", "in.ply", "taken.bin").endswith("use -f to replace it")
    assert "--rate and --psnr" in refusal("encode", "in.ply", "out.bin", "--rate", 3, "--psnr", 30)
    assert "`rate`.ply" in refusal("encode", "`rate`.ply", "out.bin")


@pytest.mark.parametrize(
    ("module", "arguments", "env", "extra"),
    [
        ("torch", [], {"PCACODEC_MODEL": "sparsepcac"}, "sparsepcac"),
        ("distributed", ["--scheduler", "unused"], {}, "cluster"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, arguments, env, extra):
    without = after(f"import sys; sys.modules[{module!r}] = None")
    assert f'pip install ".[{extra}]"' in refusal("encode", "in.ply", "out.bin", *arguments, env=env, command=without)


def test_the_plain_path_imports_nothing_slow():
    slow = {"torch", "scipy", "rich", "laspy", "matplotlib", "multiprocessing", "distributed", "zstandard"}
    for arguments in ("encode", "in.ply", "out.bin"), ("decode", "out.bin", "back.ply"):
        lines = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        imported = {line.rpartition("|")[2].strip() for line in lines}
        assert "numpy" in imported
        assert not imported & slow


@posix_only
def test_streams_keep_away_from_a_terminal():
    keyboard, terminal = os.openpty()
    assert "terminal" in refusal("encode", "in.ply", "-", stdout=terminal)
    assert "stdin" in refusal("decode", "-", "back.ply", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)


@posix_only
def test_a_reader_that_leaves_is_no_error_to_print():
    pcacodec.encode_file("in.ply", "out.bin")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "decode", "out.bin", "-"], stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
