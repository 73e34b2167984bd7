import io
from pathlib import Path

import numpy as np
import pytest

import pcacodec
from pcacodec.cloud import PointCloud

INPUTS = Path(__file__).parent / "inputs"
FAULTS = Path(__file__).parent / "faults"


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "bench").is_dir():
        pytest.skip("the benchmark data in ../shared is absent")
    return folder


def voxel_cloud(radius=12, seed=0):
    """A voxelised sphere of about 12 * radius**2 distinct points, with smooth, slightly noisy 8-bit colour."""
    rng = np.random.default_rng(seed)
    cells = np.indices((2 * radius + 1,) * 3).reshape(3, -1).T
    xyz = rng.permutation(cells[np.abs(np.linalg.norm(cells - radius, axis=1) - radius) < 0.5])
    return PointCloud.from_arrays(xyz.astype(np.float32), _paint(xyz / 5, rng))


def scan_cloud(count=2000, seed=0):
    """A wavy sheet with real-valued positions, 8-bit colour and an intensity."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(-1, 1, (count, 3))
    xyz[:, 2] = 0.2 * np.sin(3 * xyz[:, 0]) * xyz[:, 1]
    intensity = rng.integers(0, 4096, count).astype(np.uint16)
    return PointCloud.from_arrays(xyz.astype(np.float32), _paint(3 * xyz, rng), intensity=intensity)


def exact_rows(cloud, colour=False):
    """The bytes of each point, with or without its colour, sorted: equal for clouds that differ only in order."""
    roles = cloud.roles
    points = cloud.points.view(roles.dtype)
    names = [name for name in roles.dtype.names if colour or name not in roles.colour]
    columns = [np.ascontiguousarray(points[name][:, None]).view(np.uint8) for name in names]
    return sorted(map(bytes, np.hstack(columns)))


def _paint(phase, rng):
    waves = np.sin(phase @ np.array([[1.0, 0.9, 0.5], [0.4, 0.6, 0.9], [0.7, 0.5, 0.2]]))
    return (128 + 100 * waves + rng.normal(0, 3, phase.shape)).astype(np.uint8)


def in_order(cloud, **options):
    """The decoded cloud, point for point beside the original, and the encoder's summary."""
    stream = io.BytesIO()
    summary = pcacodec.encode_file(cloud, stream, keep_order=True, **options)
    return pcacodec.decode(stream.getvalue()), summary
