"""Small rendered data sets in BOP layout."""

import json

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from pcacodec.pose.augment import paste
from pcacodec.pose.frame import Example, Frame, Pose, camera_matrix
from pcacodec.pose.mesh import read_mesh
from pcacodec.pose.render import render

CAMERA, SHAPE = camera_matrix(300, 300, 80, 60), (120, 160)
BRICK, CAN = 1, 2


def brick():
    """60 x 90 x 40 mm, mottled, and away from its origin."""
    mesh = trimesh.creation.box((60, 90, 40)).subdivide().subdivide().subdivide()
    mesh.apply_translation((20, -10, 30))
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(0, 256, (len(mesh.vertices), 3), np.uint8)
    return mesh


def can():
    mesh = trimesh.creation.cylinder(radius=30, height=80, sections=48)
    mesh.visual.vertex_colors = np.tile(np.uint8([220, 40, 40]), (len(mesh.vertices), 1))
    return mesh


def pose_at(object_id, x, seed):
    return Pose(object_id, Rotation.random(random_state=seed).as_matrix(), np.array([x, 0.0, 650.0]))


def scene(meshes, poses, camera=CAMERA, shape=SHAPE):
    """The objects in front of a grey wall."""
    wall = Frame(np.full((*shape, 3), 110, np.uint8), np.full(shape, 900, np.float32), camera)
    example = Example(wall, [], np.full(shape, -1, np.int16))
    for pose in poses:
        example = paste(example, render(meshes[pose.object_id], pose, camera, shape), pose)
    return example


def write_dataset(root):
    """Frames with two bricks, with a brick and a can, with a can, and with nothing. Both splits are the same."""
    (root / "models").mkdir(parents=True)
    meshes = {}
    for object_id, mesh in (BRICK, brick()), (CAN, can()):
        mesh.export(path := root / "models" / f"obj_{object_id:06d}.ply")
        meshes[object_id] = read_mesh(path)
    info = {key: {"diameter": mesh.diameter} for key, mesh in meshes.items()}
    info[CAN]["symmetries_continuous"] = [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]
    info[CAN]["symmetries_discrete"] = [np.diag([1, -1, -1, 1]).ravel().tolist()]
    (root / "models/models_info.json").write_text(json.dumps(info))
    frames = [
        [pose_at(BRICK, -55, 1), pose_at(BRICK, 55, 2)],
        [pose_at(BRICK, -60, 3), pose_at(CAN, 70, 4)],
        [pose_at(CAN, 0, 5)],
        [],
    ]
    for split in "train", "test":
        _write_scene(root / split / "000001", [scene(meshes, poses) for poses in frames])
    return root


def _write_scene(folder, examples):
    for name in "rgb", "depth", "mask_visib":
        (folder / name).mkdir(parents=True)
    for number, example in enumerate(examples):
        cv2.imwrite(folder / f"rgb/{number:06d}.png", example.frame.rgb[..., ::-1])
        cv2.imwrite(folder / f"depth/{number:06d}.png", np.rint(example.frame.depth * 10).astype(np.uint16))
        for index in range(len(example.poses)):
            cv2.imwrite(folder / f"mask_visib/{number:06d}_{index:06d}.png", np.uint8(255) * (example.owners == index))
    truth = {number: [pose.to_json() for pose in example.poses] for number, example in enumerate(examples)}
    cameras = {number: {"cam_K": CAMERA.ravel().tolist(), "depth_scale": 0.1} for number in truth}
    (folder / "scene_gt.json").write_text(json.dumps(truth))
    (folder / "scene_camera.json").write_text(json.dumps(cameras))
