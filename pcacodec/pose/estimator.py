"""A trained network with the objects it knows: its checkpoint file, and poses from a frame."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch

from pcacodec.errors import InputError, WeightsError
from pcacodec.pose.config import Config
from pcacodec.pose.frame import Frame, Pose
from pcacodec.pose.inputs import collate, prepare, sample_pixels, to_device
from pcacodec.pose.keypoints import ObjectModel
from pcacodec.pose.network import Ffb6d
from pcacodec.pose.voting import vote
from pcacodec.system.output import atomic_output

SHORTEST_SIDE, MOST_PIXELS = 64, 4_000_000  # of a frame at the training focal length
NEAREST, FARTHEST = 50, 30_000  # a median depth outside these is in another unit


@dataclass(frozen=True)
class Estimator:
    network: Ffb6d
    objects: dict[int, ObjectModel]
    focal: float  # of the training camera, in pixels

    @classmethod
    def untrained(cls, config: Config, objects: dict[int, ObjectModel], focal: float) -> "Estimator":
        keypoints = len(next(iter(objects.values())).keypoints)
        return cls(Ffb6d(config, len(objects), keypoints), objects, focal)

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> "Estimator":
        if not path.is_file():
            raise WeightsError(f"the checkpoint {path} is missing")
        try:
            with safetensors.safe_open(path, "pt") as file:
                about = json.loads(file.metadata()["ffb6d"])
            fields: dict = {key: tuple(x) if isinstance(x, list) else x for key, x in about["config"].items()}
            objects = {int(key): ObjectModel.from_json(each) for key, each in about["objects"].items()}
            estimator = cls.untrained(Config(**fields), objects, about["focal"])
            estimator.network.load_state_dict(safetensors.torch.load_file(path))
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise WeightsError(f"{path} is damaged, or is not a checkpoint from `pcacodec pose train`") from error
        estimator.network.to(device)
        return estimator

    def about(self) -> str:
        objects = {key: each.to_json() for key, each in self.objects.items()}
        return json.dumps({"config": asdict(self.network.config), "objects": objects, "focal": self.focal})

    def save(self, path: Path) -> None:
        """Matrices are kept in half precision; batch statistics can exceed its range."""
        state = self.network.state_dict()
        tensors = {name: (each.half() if each.ndim > 1 else each).cpu().contiguous() for name, each in state.items()}
        with atomic_output(path) as file:
            file.write(safetensors.torch.save(tensors, {"ffb6d": self.about()}))

    @torch.inference_mode()
    def predict(self, frame: Frame) -> list[Pose]:
        """Every instance that is found, the best first."""
        _check_depth(frame)
        frame, network = _with_focal(frame, self.focal), self.network.eval()
        pixels = sample_pixels(frame, network.config.point_count(frame.depth.size), np.random.default_rng(0))
        inputs = collate([prepare(frame, pixels, network.config)])
        once = np.sort(np.unique(pixels, axis=0, return_index=True)[1])  # a repeated pixel has one vote
        features = network(to_device(inputs, next(network.parameters()).device))[0, once]
        chances, offsets = network.labels(features).softmax(1), network.offsets(features)
        return vote(frame.xyz[*pixels[once].T], chances.cpu().numpy(), offsets.cpu().numpy(), self.objects)


def _check_depth(frame: Frame) -> None:
    if not frame.depth.any():
        raise InputError("the frame holds no depth: every pixel is empty")
    median = np.median(frame.depth[frame.depth > 0])
    if not NEAREST <= median <= FARTHEST:
        raise InputError(f"the frame's median depth is {median:.4g} mm, so its unit or depth scale is wrong")


def _with_focal(frame: Frame, focal: float) -> Frame:
    """The frame resampled so that objects are as many pixels across as they were in training."""
    old = np.array(frame.depth.shape[::-1])
    zoom = focal / frame.camera.diagonal()[:2]
    size = old if np.abs(np.log(zoom)).max() < 0.1 else np.rint(old * zoom)
    if size.min() < SHORTEST_SIDE or size.prod() > MOST_PIXELS:
        raise InputError(
            f"at the training focal length of {focal:.0f} pixels the frame would be {size[0]:.0f} x {size[1]:.0f}, "
            f"outside {SHORTEST_SIDE} a side to {MOST_PIXELS:,} pixels: is the camera matrix in pixels?"
        )
    if size is old:
        return frame
    zoom, camera, shape = size / old, frame.camera.copy(), (int(size[0]), int(size[1]))
    camera[:2] *= zoom[:, None]
    camera[:2, 2] += (zoom - 1) / 2
    rgb = cv2.resize(frame.rgb, shape, interpolation=cv2.INTER_AREA if zoom[0] < 1 else cv2.INTER_LINEAR)
    return Frame(rgb, cv2.resize(frame.depth, shape, interpolation=cv2.INTER_NEAREST_EXACT), camera)
