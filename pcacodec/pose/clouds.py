"""Frames as organised point clouds: read from PCD files, and passed through the codec."""

import io
from pathlib import Path

import numpy as np

import pcacodec
from pcacodec.cloud import PointCloud
from pcacodec.colour.scale import as_picture
from pcacodec.errors import InputError
from pcacodec.formats import pcd
from pcacodec.pose.frame import MILLIMETRES, Frame, camera_matrix
from pcacodec.summary import Info

LARGEST_MISFIT = 3.0  # pixels, on average, between the points and the pinhole camera fitted to them


def read_organised(path: Path, unit: str = "m") -> Frame:
    """The file does not hold the camera matrix, but its points give it away."""
    cloud = pcacodec.read(path)
    header = pcd.read_header(io.BytesIO(cloud.source.metadata)) if cloud.source.format == "pcd" else None
    if header is None or min(header.height, header.width) < 2:
        raise InputError(f"{path} is not an organised PCD: a pose needs one point for each pixel, row by row")
    colours = cloud.rgb
    if colours is None:
        raise InputError(f"{path} has no colour")
    shape = (header.height, header.width, 3)
    xyz = cloud.xyz.reshape(shape) * MILLIMETRES[unit]
    measured = np.isfinite(xyz).all(2) & (xyz[..., 2] > 0)
    if not measured.any():
        raise InputError(f"{path} holds no depth: no point lies in front of the camera, at positive z")
    row, column = np.nonzero(measured)
    x, y, z = xyz[measured].T
    (fx, cx), (fy, cy) = _fit_axis(path, x / z, column), _fit_axis(path, y / z, row)
    rgb = np.rint(as_picture(colours)).astype(np.uint8)
    depth = np.where(measured, xyz[..., 2], 0).astype(np.float32)
    return Frame(rgb.reshape(shape), depth, camera_matrix(fx, fy, cx, cy))


def _fit_axis(path: Path, slopes: np.ndarray, pixels: np.ndarray) -> tuple[float, float]:
    focal, centre = np.linalg.lstsq(np.stack([slopes, np.ones_like(slopes)], 1), pixels)[0]
    if focal <= 0 or np.abs(focal * slopes + centre - pixels).mean() > LARGEST_MISFIT:
        raise InputError(f"the points of {path} are not in the camera's frame (x right, y down, z forward)")
    return float(focal), float(centre)


def to_cloud(frame: Frame) -> PointCloud:
    """As a depth camera's driver gives it: a point for each pixel, in metres, and NaN where there is no depth."""
    xyz = np.where(frame.depth[..., None] > 0, frame.xyz / 1000, np.nan).astype(np.float32)
    return PointCloud.from_arrays(xyz.reshape(-1, 3), frame.rgb.reshape(-1, 3))


def through_codec(frame: Frame, rate: float, threads: int | None = None) -> tuple[Frame, Info]:
    """The frame as it comes back from a stream. Positions are exact, so only its colours change."""
    stream = pcacodec.encode(to_cloud(frame), rate=rate, keep_order=True, threads=threads)
    rgb = pcacodec.decode(stream, threads=threads).rgb
    assert rgb is not None
    return Frame(rgb.reshape(frame.rgb.shape), frame.depth, frame.camera), pcacodec.info(stream)
