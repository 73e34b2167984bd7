"""`pcacodec train`, on a tiny corpus."""

import re

import numpy as np
import pytest
from conftest import exact_rows, scan_cloud, voxel_cloud
from moving import Cells, Exact, Lossy, blob, round_trip
from PIL import Image
from program import refusal, run

import pcacodec
from pcacodec.core.weights import SHIPPED
from pcacodec.training.synthesis import KINDS, Corpus


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for name in ("sheet.png", "photo.jpg"):
        Image.fromarray(rng.integers(256, size=(12, 12, 3), dtype=np.uint8)).resize((256, 256)).save(folder / name)
    uv = np.indices((30, 30)).reshape(2, -1).T / 30
    corners = (30 * np.arange(29)[:, None] + np.arange(29)).reshape(-1, 1)
    faces = np.vstack([corners + np.array([0, 1, 30]), corners + np.array([1, 31, 30])])
    np.savez(folder / "sheet.npz", vertices=np.c_[uv, np.sin(5 * uv[:, 0]) / 5], faces=faces, uv=uv)
    pcacodec.write(folder / "scan.ply", scan_cloud())
    return folder


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clouds")
    pcacodec.write(folder / "sphere.ply", voxel_cloud(20))
    return folder


def train(model, data, output, rounds, *more):
    run("train", model, data, "-o", output, "--rounds", rounds, "--clouds", 3, *more)


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_clouds_are_voxelised_and_follow_the_seed(corpus, kind):
    (keys, rgb), (same_keys, same_rgb) = (Corpus([corpus]).draw(np.random.default_rng(1), 3000, kind) for _ in range(2))
    assert 300 < len(keys) < 6000
    assert (np.diff(keys) > 0).all()
    assert (rgb.shape, rgb.dtype) == ((len(keys), 3), np.uint8)
    assert np.array_equal(keys, same_keys)
    assert np.array_equal(rgb, same_rgb)


@pytest.mark.parametrize(
    ("model", "part"), [("multiscale", "colour"), ("geometry", "geometry"), ("lossless", "colour")]
)
def test_training_resumes_and_its_weights_code_clouds(model, part, clouds, tmp_path):
    cloud, options, streams = voxel_cloud(20, seed=1), {"preset": "fast", "lossless": model == "lossless"}, []
    for rounds in (1, 3):
        train(model, clouds, tmp_path, rounds, *["--preset", "fast"] * (model != "lossless"))
        streams.append(pcacodec.encode(cloud, weights=tmp_path, **options))
    assert streams[0] != streams[1]
    assert getattr(pcacodec.info(streams[1]).bytes, part) < len(cloud) * (2.5 if model == "lossless" else 0.3)
    decoded = pcacodec.decode(streams[1], weights=tmp_path)
    assert exact_rows(decoded) == exact_rows(cloud)
    assert pcacodec.evaluate(cloud, decoded).psnr_y > 38
    with pytest.raises(pcacodec.WeightsError, match="not installed"):
        pcacodec.decode(streams[1])


def test_a_seed_gives_the_same_weights(clouds, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train("multiscale", clouds, tmp_path / name, 1, "--preset", "fast", "--seed", seed)
    a, b, c = ((tmp_path / name / "multiscale-fast.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_no_data_and_existing_weights_are_refused(clouds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lossless.safetensors").write_bytes(b"mine")
    assert "already exists" in refusal("train", "lossless", clouds, "-o", ".")
    assert "no textured meshes" in refusal("train", "geometry", ".", "-o", ".")


def test_only_geometry_trains_on_clouds_without_colour(clouds, tmp_path):
    bare = tmp_path / "bare"
    bare.mkdir()
    pcacodec.write(bare / "sphere.ply", pcacodec.PointCloud.from_arrays(voxel_cloud(20).xyz))
    for data, output in ((bare, "a"), (clouds, "b")):
        train("geometry", data, tmp_path / output, 1, "--preset", "fast")
    a, b = ((tmp_path / name / "geometry-fast.safetensors").read_bytes() for name in "ab")
    assert a == b
    (line,) = run("train", "lossless", bare, "-o", tmp_path / "a", "--clouds", 3, status=1).stderr
    assert "has no colour" in line


@pytest.mark.parametrize(
    ("model", "kind"), [("multiscale-inter", Lossy), ("geometry-inter", Cells), ("lossless-inter", Exact)]
)
def test_weights_for_predicted_frames_are_trained_on_clips(model, kind, corpus, tmp_path):
    train(model, corpus, tmp_path, 1, *([] if kind is Exact else ["--preset", "fast"]))
    frames = [blob(radius=20), blob((1, 0, 0.2), radius=20)]
    own, shipped = round_trip(kind("fast", tmp_path), frames), round_trip(kind("fast"), frames)
    assert own[0][0] == shipped[0][0]
    assert own[1][0] != shipped[1][0]
    assert len(own[1][0]) < len(own[0][0])


@pytest.mark.parametrize("data", ["corpus", "clouds"])
def test_trained_filling_networks_fill_cells(data, request, tmp_path):
    run(
        "train",
        "filling",
        request.getfixturevalue(data),
        "-o",
        tmp_path,
        "--rounds",
        1,
        "--clouds",
        1,
        "--preset",
        "fast",
    )
    cloud = voxel_cloud(30)
    stream = pcacodec.encode(cloud, visual=True, cell=2, preset="fast", weights=tmp_path)
    assert pcacodec.evaluate(cloud, pcacodec.decode(stream, weights=tmp_path)).rms_distance < 1  # half a cell
    with pytest.raises(pcacodec.WeightsError, match="not installed"):
        pcacodec.decode(stream)


def test_clips_without_any_pattern_are_refused(tmp_path):
    xyz = voxel_cloud(1).xyz[:3]
    pcacodec.write(tmp_path / "specks.ply", pcacodec.PointCloud.from_arrays(xyz, np.zeros(xyz.shape, np.uint8)))
    result = run("train", "lossless-inter", tmp_path, "-o", tmp_path / "mine", "--clouds", 2, "--rounds", 1, status=1)
    assert "nothing to learn from" in result.stderr[-1]


@pytest.fixture(scope="module")
def three_clouds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    for seed in range(3):
        pcacodec.write(folder / f"{seed}.ply", voxel_cloud(18 + seed, seed))
    return folder


def validation_figure(*arguments):
    lines = run("train", *arguments, "--rounds", 1, "--clouds", 3).stderr
    return float(re.fullmatch(r"Validation on 1 .*, (.*)% against the shipped weights", lines[-1])[1])


def test_fine_tuning_starts_from_the_shipped_weights(three_clouds, tmp_path):
    fresh = validation_figure("multiscale", three_clouds, "-o", tmp_path / "fresh", "--preset", "fast")
    tuned = validation_figure("multiscale", "--from", three_clouds, "-o", tmp_path / "tuned", "--preset", "fast")
    assert tuned < min(fresh, 0)


def test_fine_tuning_starts_from_a_folders_weights(three_clouds, tmp_path):
    tuned = ["--from", tmp_path, "-o", tmp_path / "tuned", "--preset", "fast", "--clouds", 3]
    (tmp_path / "geometry-fast.safetensors").write_bytes((SHIPPED / "geometry-best.safetensors").read_bytes())
    assert "has other sizes" in run("train", "geometry", three_clouds, *tuned, status=1).stderr[-1]
    assert "different folders" in run("train", "geometry", "--from", tmp_path, "-o", tmp_path, status=1).stderr[-1]
