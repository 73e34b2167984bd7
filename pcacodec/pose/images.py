"""Frames from image files."""

from pathlib import Path

import cv2
import numpy as np

from pcacodec.errors import InputError
from pcacodec.pose.frame import Frame


def read_image(path: Path, mode: int) -> np.ndarray:
    data = np.frombuffer(path.read_bytes(), np.uint8)
    image = cv2.imdecode(data, mode | cv2.IMREAD_IGNORE_ORIENTATION) if len(data) else None
    if image is None:
        raise InputError(f"{path} is not an image, or is damaged")
    return image


def read_frame(rgb: Path, depth: Path, camera: np.ndarray, depth_scale: float = 1.0) -> Frame:
    """`depth_scale` is the millimetres in one step of the depth image."""
    steps = read_image(depth, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if steps.ndim != 2 or steps.dtype == np.uint8:
        raise InputError(f"{depth} is a picture, not depth: a depth image has one channel of 16 bits or of floats")
    distances = np.nan_to_num(steps.astype(np.float32) * np.float32(depth_scale), posinf=0).clip(min=0)
    if not distances.any():
        raise InputError(f"{depth} holds no depth: every pixel is empty")
    return Frame(read_image(rgb, cv2.IMREAD_COLOR_RGB), distances, camera)
