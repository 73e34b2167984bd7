import csv
import json
import math
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from conftest import voxel_cloud
from matplotlib.image import imread
from program import posix_only, refusal, run, tables

import pcacodec
from pcacodec.evaluation.benchmark import tmc3
from pcacodec.evaluation.benchmark.bench import Subject


@pytest.fixture(autouse=True)
def ball(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cloud = voxel_cloud()
    for folder, rgb in (("ref", cloud.rgb), ("back", cloud.rgb // 8 * 8)):
        os.mkdir(folder)
        pcacodec.write(f"{folder}/ball.ply", pcacodec.PointCloud.from_arrays(cloud.xyz, rgb))
    return cloud


def strict_json(done):
    return json.loads(done.stdout, parse_constant=pytest.fail)


def test_a_pair_as_json_and_as_a_picture():
    result = strict_json(run("eval", "ref/ball.ply", "back/ball.ply", "--json", "--render", "pair.png"))
    assert result == {"cloud": "ball", **asdict(pcacodec.evaluate("ref/ball.ply", "back/ball.ply"))}
    for third in np.array_split(imread("pair.png")[..., :3], 3, axis=1):
        assert (np.ptp(third, axis=2) > 0.1).mean() > 0.2


def test_equal_clouds_are_valid_json():
    piped = Path("ref/ball.ply").read_bytes()
    assert strict_json(run("eval", "ref/ball.ply", "-", "--json", input=piped))["psnr_y"] == math.inf


def test_a_sweep_reports_real_streams_and_serves_as_an_anchor(ball):
    result = strict_json(run("eval", "ref/ball.ply", "--json", "--csv", "ours.csv"))
    assert [row["rate"] for row in result["rows"]] == list(range(1, 8))
    data, row = pcacodec.encode(ball, rate=3), result["rows"][2]
    assert (row["bytes"], row["colour_bytes"]) == (len(data), pcacodec.info(data).bytes.colour)
    assert row["weights"] == pcacodec.info(data).weights
    assert row["weights"]["colour"] in Path("ours.csv").read_text()
    assert row["psnr_y"] == pcacodec.evaluate(ball, pcacodec.decode(data)).psnr_y
    models = ["--model", "multiscale", "--model", "raht"]
    again = strict_json(run("eval", "ref/ball.ply", *models, "--json", "--anchor", "ours.csv", "--plot", "rd.svg"))
    rates = {(delta["codec"], delta["anchor"]): delta["bd_rate_y"] for delta in again["deltas"]}
    assert rates["multiscale", "multiscale"] == pytest.approx(0, abs=1e-6)
    assert rates["multiscale", "plain RAHT"] * rates["plain RAHT", "multiscale"] < 0
    assert "plain RAHT" in Path("rd.svg").read_text()


def test_folders_go_on_after_a_bad_file(ball):
    for path in ("ref/=1+1.ply", "back/=1+1.ply", "ref/alone.ply"):
        pcacodec.write(path, ball)
    done = run("eval", "ref", "back", "--csv", "rows.csv", status=1)
    assert len(done.stderr) == 1 and "alone.ply" in done.stderr[0]
    with open("rows.csv", newline="") as file:
        assert [row["cloud"] for row in csv.DictReader(file)] == ["'=1+1", "ball"]
    assert [row[0] for row in tables(done)[0]] == ["=1+1", "ball"]


def test_exact_gives_a_status_and_one_line():
    done = run("eval", "ref/ball.ply", "back/ball.ply", "--exact", status=1)
    assert done.stderr == ["pcacodec: ref/ball.ply: the clouds differ in colour (red, green, blue)"]
    assert tables(done)[0][0][-1] == "colour (red, green, blue)"
    done = run("eval", "ref/ball.ply", "back/ball.ply", "--exact", "--ignore", "colour,order", "--json")
    assert (done.stderr, strict_json(done)["changed"]) == ([], ["red", "green", "blue"])
    assert tables(run("eval", "ref/ball.ply", "back/ball.ply", "--ignore", "color"))[0][0][-1] == "only what is ignored"


def test_a_folder_of_streams_and_a_piped_stream(ball):
    run("encode", "ref", "streams", "--lossless", "--keep-order")
    (row,) = strict_json(run("eval", "ref", "streams", "--exact", "--json"))["rows"]
    stream = Path("streams/ball.ply.pcac").read_bytes()
    assert (row["differences"], row["weights"]) == ([], pcacodec.info(stream).weights)
    assert strict_json(run("eval", "ref/ball.ply", "-", "--exact", "--json", input=stream)) == row
    Path("streams/ball.ply.pcac").write_bytes(stream[:-1])
    assert "ball.ply.pcac" in refusal("eval", "ref", "streams")


@posix_only
@pytest.mark.parametrize(
    ("pipe", "command"),
    [("ref", "eval ref back"), ("back", "eval ref back"), ("ref", "eval ref --rate 1"), ("ref", "benchmark ref")],
)
def test_a_pipe_in_a_folder_is_not_waited_for(pipe, command, ball):
    os.mkfifo(f"{pipe}/pipe.ply")
    pcacodec.write(f"{'back' if pipe == 'ref' else 'ref'}/pipe.ply", ball)
    (line,) = run(*command.split(), status=1).stderr
    assert "pipe.ply is not a regular file" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ref/ball.ply missing.ply", "missing.ply"),
        ("ref/ball.ply back", "two files or two folders"),
        ("ref/ball.ply back/ball.ply --plot rd.png", "--plot is for a sweep"),
        ("ref/ball.ply back/ball.ply --bits 8", "--bits is for a sweep"),
        ("ref/ball.ply back/ball.ply --peak -1", "--peak must be"),
        ("ref/ball.ply --precision 0", "--precision must be"),
        ("ref/ball.ply --model raht --bits 4", "plain RAHT codes only colour"),
        ("ref/ball.ply --anchor gpcc", "no rows for a cloud named ball"),
        ("ref/ball.ply --exact", "name DECODED"),
        ("ref/ball.ply back/ball.ply --ignore colour,lable", "--ignore names 'lable'"),
        ("ref/ball.ply --csv ref/ball.ply -f", "also an input"),
        ("ref/ball.ply --csv back/ball.ply", "already exists"),
        ("ref/ball.ply --anchor back/ball.ply", "psnr_y"),
    ],
)
def test_bad_requests(arguments, cause):
    assert cause in refusal("eval", *arguments.split())


@posix_only
def test_the_benchmark_measures_real_streams(ball):
    sections = [word for name in ("colour", "lossless", "native", "large", "folder") for word in ("-s", name)]
    small = ["--preset", "fast", "--repeats", 1, "--points", 4000, "--files", 2]
    done = run("benchmark", "ref", "--native", "back", *sections, *small)
    colour, _, bits, native, _, large, folder = tables(done)
    assert pcacodec.info(pcacodec.encode(ball, preset="fast")).weights["colour"] in done.stdout.decode()
    assert colour[0][2:] == ["-", "-"]  # G-PCC's figures for this cloud are unknown
    sizes = pcacodec.info(pcacodec.encode(ball, lossless=True, preset="fast")).bytes
    assert bits[0][2:] == [f"{8 * size / len(ball):.3f}" for size in (sizes.geometry, sizes.colour)]
    assert native[0][3] == f"{len(pcacodec.encode(pcacodec.read('back/ball.ply'))):,}"
    assert (large[0][0], [row[0] for row in folder]) == ("4,000", ["encode", "decode"])


def test_tmc3_is_given_a_copy_that_it_can_read(ball, tmp_path):
    deep = pcacodec.PointCloud.from_arrays(ball.xyz.astype("f8"), ball.rgb * np.uint16(257), n=np.arange(len(ball)))
    pcacodec.write("deep.ply", deep)
    encode, _ = tmc3.commands(Path("tmc3"), Subject(Path("deep.ply")), "", tmp_path)
    (copy,) = (word.partition("=")[2] for word in map(str, encode) if word.startswith("--uncompressedDataPath"))
    assert pcacodec.read(copy).points.tobytes() == ball.points.tobytes()


def test_moved_points_are_told_in_words_and_figures(ball):
    pcacodec.write("moved.ply", pcacodec.PointCloud.from_arrays(ball.xyz + np.float32([0.25, 0, 0]), ball.rgb))
    done = run("eval", "ref/ball.ply", "moved.ply", "--peak", 100)
    assert "0.25 away (RMS) and at most 0.25" in done.stderr[0]
    assert f"{10 * math.log10(3 * 100**2 / 0.25**2):.4f}" in tables(done)[0][0]


def test_a_sweep_takes_the_encoders_options_and_then_counts_whole_streams(ball):
    sweep = ["eval", "ref/ball.ply", "--precision", 2, "--psnr", 35, "--psnr", 30]
    rows = strict_json(run(*sweep, "--precision", 3, "--json", "--plot", "rd.svg"))["rows"]
    assert [row["codec"] for row in rows] == ["multiscale precision=2"] * 2 + ["multiscale precision=3"] * 2
    data = pcacodec.encode(ball, precision=2, psnr=30)
    assert (rows[0]["total_bpp"], rows[0]["psnr_d2"]) == (
        8 * len(data) / len(ball),
        pcacodec.evaluate(ball, data).psnr_d2,
    )
    assert all(label in Path("rd.svg").read_text() for label in ("total bits per point", "D1-PSNR"))
    lines = [f"{2 * row['bytes']},{row['psnr_y']}" for row in rows[:2]]
    Path("twice.csv").write_text("\n".join(["bytes,psnr_y", *lines]))
    (delta,) = strict_json(run(*sweep, "--anchor", "twice.csv", "--json"))["deltas"]
    assert delta["bd_rate_y"] == pytest.approx(-50)
    assert "counts colour" in refusal("eval", "ref/ball.ply", "--anchor", "twice.csv")


def test_a_visual_sweep_has_a_curve_for_each_cell(ball):
    pcacodec.write("bare.ply", pcacodec.PointCloud.from_arrays(ball.xyz))
    rows = strict_json(run("eval", "bare.ply", "--cell", 4, "--cell", 2, "--rate", 3, "--json"))["rows"]
    for row, cell in zip(rows, (4, 2), strict=True):
        data = pcacodec.encode("bare.ply", cell=cell, rate=3)
        expected = f"multiscale cell={cell}", len(data), pcacodec.evaluate("bare.ply", data).psnr_d1
        assert (row["codec"], row["bytes"], row["psnr_d1"]) == expected


@posix_only
def test_the_benchmark_of_visual_and_video_measures_real_streams(ball):
    pcacodec.write("back/next.ply", ball)
    sections = [word for name in ("visual", "video", "video-visual") for word in ("-s", name)]
    done = run("benchmark", "ref", *sections, "--preset", "default", "--sequence", "back", "--plots", ".")
    _, by_rate, by_cell, _, exact_video, _, visual_video = tables(done)
    assert by_rate[2][3] == f"{len(pcacodec.encode(ball, visual=True, rate=3)):,}"
    assert by_cell[1][3] == f"{pcacodec.info(pcacodec.encode(ball, cell=3)).bytes.geometry:,}"
    exact = pcacodec.encode_sequence("back", "exact.pcac", fps=30, rate=1).info
    visual = pcacodec.encode_sequence("back", "visual.pcac", fps=30, rate=1, visual=True).info
    assert (exact_video[0][2], visual_video[0][2]) == (f"{exact.bytes.colour:,}", f"{visual.size:,}")
    assert Path("rd-visual.png").exists()
    assert "needs --native DIR and --draco" in refusal("benchmark", "ref", "-s", "draco")
