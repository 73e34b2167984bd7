"""`pcacodec pose`, and the committed cat model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

pytest.importorskip("torch")
pytest.importorskip("trimesh")
pytest.importorskip("cv2")

import cv2
from pose_scenes import CAMERA, brick, write_dataset
from pypcd4 import PointCloud as Pcd

from pcacodec.cli.pose import command
from pcacodec.errors import InputError, OutputError, WeightsError
from pcacodec.pose import metrics
from pcacodec.pose.augment import paste
from pcacodec.pose.bop import Dataset
from pcacodec.pose.clouds import read_organised, through_codec, to_cloud
from pcacodec.pose.estimator import Estimator
from pcacodec.pose.evaluate import evaluate, trained
from pcacodec.pose.frame import Frame, Pose
from pcacodec.pose.render import render

CAT = Path(__file__).parents[1] / "models/pose/linemod_cat.safetensors"
LENS = ("--camera", 300, 300, 80, 60)


def pose(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_pcd(path, frame):
    cloud = to_cloud(frame)
    pcd = Pcd.from_xyzrgb_points(np.column_stack([cloud.xyz, Pcd.encode_rgb(cloud.rgb)]))
    pcd.metadata.height, pcd.metadata.width = frame.depth.shape
    pcd.save(path)
    return path


@pytest.fixture
def root(tmp_path):
    return write_dataset(tmp_path / "bop")


@pytest.fixture
def pair(root):
    return root / "test/000001/rgb/000000.png", root / "test/000001/depth/000000.png"


@pytest.fixture(scope="module")
def linemod(shared):
    return Dataset(shared / "pose/linemod_cat", "test")


@pytest.fixture(scope="module")
def cat():
    return Estimator.load(CAT)


def test_the_codec_and_the_help_import_no_network():
    code = "import sys, pcacodec.api; assert 'pcacodec.pose' not in sys.modules; import pcacodec.cli.pose"
    subprocess.run([sys.executable, "-c", code + "; assert not {'torch', 'cv2'} & set(sys.modules)"], check=True)


def test_object_takes_a_unit_and_refuses_a_wrong_one(tmp_path):
    brick().apply_scale(0.001).export(path := tmp_path / "metres.ply")
    found = json.loads(pose("object", path, "--unit", "m", "--keypoints", 5))
    assert found["diameter"] == pytest.approx(np.linalg.norm([60, 90, 40]))
    assert found["radius"] == pytest.approx(found["diameter"] / 2)
    assert found["centre"] == pytest.approx([20, -10, 30])
    assert len(found["keypoints"]) == 5
    with pytest.raises(InputError, match="--unit"):
        pose("object", path)


def test_keypoints_of_an_obj_are_where_its_texture_has_detail(tmp_path):
    texture = np.full((128, 128, 3), 128, np.uint8)
    texture[:80] = np.random.default_rng(0).integers(0, 256, (10, 16, 1)).repeat(8, 0).repeat(8, 1)
    cv2.imwrite(tmp_path / "card.png", texture)
    (tmp_path / "card.mtl").write_text("newmtl card\nmap_Kd card.png\n")
    corners = "".join(f"v {100 * u} {100 * v} 0\nvt {u} {v}\n" for u, v in ((0, 0), (1, 0), (1, 1), (0, 1)))
    (tmp_path / "card.obj").write_text(f"mtllib card.mtl\n{corners}usemtl card\nf 1/1 2/2 3/3 4/4\n")
    assert np.array(json.loads(pose("object", tmp_path / "card.obj"))["keypoints"])[:, 1].min() > 25
    (tmp_path / "card.png").unlink()
    with pytest.raises(InputError, match=r"card\.png"):
        pose("object", tmp_path / "card.obj")


@pytest.mark.parametrize("content", [b"", b"ply\nformat ascii 1.0\nelement vertex 9\n", b"\xff" * 99])
def test_a_broken_mesh_is_named(tmp_path, content):
    (tmp_path / "bad.ply").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.ply"):
        pose("object", tmp_path / "bad.ply")


@pytest.mark.parametrize("masks", [True, False])
def test_ground_truth_finds_every_instance(root, masks):
    if not masks:
        shutil.rmtree(root / "test/000001/mask_visib")
    result = json.loads(pose("eval", root, "--ground-truth", "--json"))
    assert (result["frames"], result["instances"], result["extra"], result["add_01d"]) == (4, 5, 0, 100)
    assert result["add_auc"] > 99


def test_rates_are_measured_and_plotted(root, tmp_path):
    pytest.importorskip("matplotlib")
    lines = pose("eval", root, "--ground-truth", "--json", "--rate", 1, "--rate", 6, "--plot", tmp_path / "plot.png")
    plain, low, high = map(json.loads, lines.splitlines())
    assert "rate" not in plain and 0 < low["colour_bpp"] < high["colour_bpp"] < high["total_bpp"]
    assert cv2.imread(tmp_path / "plot.png") is not None


def test_the_codec_gives_each_pixel_its_own_colour_back(root):
    dataset = Dataset(root, "test")
    frame = dataset.load(dataset.shots[0]).frame
    frame.depth[40:60, 30:70] = 0
    assert 0 < np.abs(through_codec(frame, 7)[0].rgb - frame.rgb.astype(int)).mean() < 2


def test_check_draws_on_the_frames_and_keeps_old_pictures(root, pair, tmp_path):
    pose("check", root, "-o", tmp_path / "out", "--object", 1)
    changed = (cv2.imread(tmp_path / "out/000001_000000.png") != cv2.imread(pair[0])).any(2)
    assert changed[cv2.imread(root / "train/000001/mask_visib/000000_000001.png", 0) > 0].mean() > 0.99
    assert changed.mean() < 0.3
    with pytest.raises(OutputError, match="already exists: use `overwrite`"):
        pose("check", root, "-o", tmp_path / "out")


def test_a_checkpoint_of_several_objects_is_trained_and_evaluated(root, tmp_path):
    path = tmp_path / "two.safetensors"
    pose("train", root, "-o", path, "--steps", 1, "--batch", 2, "--from-scratch", "--hold-out", 2, "--device", "cpu")
    assert list(json.loads(pose("eval", root, "--checkpoint", path, "--json"))["objects"]) == ["1", "2"]


@pytest.mark.parametrize(("scale", "info"), [(0.001, True), (0.1, True), (0.1, False), (10, True)])
def test_a_data_sets_mesh_in_the_wrong_unit_is_refused(root, scale, info):
    brick().apply_scale(scale).export(root / "models/obj_000001.ply")
    if not info:
        (root / "models/models_info.json").unlink()
    with pytest.raises(InputError, match="unit"):
        pose("eval", root, "--ground-truth")


def test_a_data_set_with_a_wrong_depth_scale_or_no_depth_is_refused(root):
    cameras = root / "test/000001/scene_camera.json"
    cameras.write_text(cameras.read_text().replace("0.1", "1"))
    with pytest.raises(InputError, match="depth_scale"):
        pose("eval", root, "--ground-truth")
    shutil.rmtree(root / "test/000001/depth")
    with pytest.raises(InputError, match=r"depth image .* is missing"):
        pose("eval", root, "--ground-truth")


@pytest.mark.parametrize(
    ("depth", "message"),
    [
        (np.zeros((120, 160), np.uint16), "holds no depth"),
        (np.full((60, 80), 900, np.uint16), "160 x 120 but the depth image is 80 x 60"),
        (np.full((120, 160, 3), 90, np.uint8), "a picture, not depth"),
        (np.full((120, 160), 0.9, np.float32), "depth scale is wrong"),
    ],
)
def test_bad_depth_is_named(pair, tmp_path, depth, message):
    cv2.imwrite(tmp_path / "depth.tif", depth)
    with pytest.raises(InputError, match=message):
        pose("predict", pair[0], tmp_path / "depth.tif", "--checkpoint", CAT, *LENS)


def test_missing_depth_and_a_foreign_checkpoint_are_named(pair):
    with pytest.raises(InputError, match="depth is missing"):
        pose("predict", pair[0], "--checkpoint", CAT)
    with pytest.raises(WeightsError, match="not a checkpoint"):
        pose("predict", *pair, "--checkpoint", pair[0], *LENS)


def test_an_organised_pcd_gives_its_frame_and_camera(root, tmp_path):
    dataset = Dataset(root, "test")
    frame = dataset.load(dataset.shots[0]).frame
    frame.depth[:9] = 0
    back = read_organised(write_pcd(tmp_path / "frame.pcd", frame))
    assert np.array_equal(back.rgb, frame.rgb)
    assert np.allclose(back.depth, frame.depth) and np.allclose(back.camera, CAMERA, atol=1e-3)
    with pytest.raises(InputError, match="not an organised PCD"):
        read_organised(write_pcd(tmp_path / "row.pcd", Frame(frame.rgb[9:10], frame.depth[9:10], CAMERA)))


def test_a_frame_with_no_object_gives_no_pose(shared):
    assert json.loads(pose("predict", shared / "native/kinect_desk.pcd", "--checkpoint", CAT)) == []


def test_a_bare_wall_gives_no_pose(root):
    wall = root / "test/000001/rgb/000003.png", root / "test/000001/depth/000003.png"
    assert json.loads(pose("predict", *wall, "--checkpoint", CAT, *LENS, "--depth-scale", 0.1)) == []


def test_the_cat_model_is_accurate(linemod, cat):
    assert CAT.stat().st_size <= 15_000_000
    assert evaluate(linemod, linemod.shots[::10], trained(cat, linemod))["add_01d"] >= 90


def test_images_and_a_pcd_give_the_cats_pose(linemod, tmp_path):
    shot = linemod.shots[0]
    lens = ("--camera", *shot.camera.diagonal()[:2], *shot.camera[:2, 2])
    pcd = write_pcd(tmp_path / "frame.pcd", linemod.load(shot).frame)
    for source in (shot.image("rgb"), shot.image("depth"), *lens), (pcd, "--overlay", tmp_path / "overlay.png"):
        (found,) = json.loads(pose("predict", *source, "--checkpoint", CAT))
        estimate = Pose(found["obj_id"], np.reshape(found["cam_R_m2c"], (3, 3)), np.array(found["cam_t_m2c"]))
        assert metrics.match(linemod, shot.poses, [estimate])[0].add < 15
    assert cv2.imread(tmp_path / "overlay.png").shape == (480, 640, 3)


def test_the_cat_is_found_with_another_camera_resolution(linemod, cat):
    example = linemod.load(linemod.shots[0])
    rgb, depth = (each.repeat(2, 0).repeat(2, 1) for each in (example.frame.rgb, example.frame.depth))
    camera = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ example.frame.camera
    assert metrics.match(linemod, example.poses, cat.predict(Frame(rgb, depth, camera)))[0].add < 15


def test_the_network_finds_a_second_rendered_cat(linemod, cat):
    example = linemod.load(linemod.shots[0])
    second = Pose(6, linemod.shots[50].poses[0].rotation, example.poses[0].translation * 0.8 + np.array([-170, 0, 0]))
    example = paste(example, render(linemod.meshes[6], second, example.frame.camera, (480, 640)), second)
    poses = cat.predict(example.frame)
    assert len(poses) == 2
    assert max(each.add for each in metrics.match(linemod, example.poses, poses)) < 15
