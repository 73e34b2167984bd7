"""The octree's sparse levels."""

import random

import numpy as np
import pytest
from file_helpers import mutated
from forgery import GRID, blocks_of, payloads_of, stream_of, uint, with_payloads
from plain_decoder import PlainBits
from plain_sparse import decode_level

import pcacodec
from pcacodec.core.morton import to_keys
from pcacodec.errors import StreamError
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.sparse import SparseOccupancy
from pcacodec.stream.wire import Reader

SPARSE_MODE = 8
NETWORK = Occupancy("fast")
SPARSE = SparseOccupancy(NETWORK)


def ball(count, radius):
    directions = np.random.default_rng(0).normal(size=(count, 3))
    return np.unique(to_keys(np.rint(radius * (1 + directions / np.linalg.norm(directions, axis=1, keepdims=True)))))


def odd_keys(seed):
    """From one cell to the whole grid, with lines, planes, heaps and far points."""
    rng = np.random.default_rng(seed)
    count = rng.choice([1, 2, 13, 14, 100])
    cells = rng.integers(0, rng.choice([1, 4, 40, 2**21], 3), (count, 3))
    cells[rng.random(count) < 0.05] = 2**21 - 1
    return np.unique(to_keys(cells))


@pytest.mark.parametrize("seed", range(60))
def test_any_cells_come_back(seed):
    keys = odd_keys(seed)
    assert np.array_equal(SPARSE.decode(SPARSE.encode(keys), len(keys)), keys)


def test_a_sparse_surface_takes_a_bit_a_point_less_than_with_the_network():
    keys = ball(5000, 120)
    payload = SPARSE.encode(keys)
    assert np.array_equal(SPARSE.decode(payload, len(keys)), keys)
    assert len(payload) < len(NETWORK.encode(keys)) - len(keys) / 8


def test_the_page_of_the_format_is_enough_to_decode():
    for keys in [ball(250, 22), *map(odd_keys, range(10))]:
        source = Reader(SPARSE.encode(keys))
        levels, count = source.uint(), source.uint()
        nodes = NETWORK.decode(source.blob(), count).tolist()
        bits = PlainBits(source.take(source.left))
        for _ in range(levels):
            nodes = decode_level(bits, nodes)
        assert nodes == keys.tolist()
        assert bits.is_used_up()


def test_a_damaged_payload_is_refused_or_gives_as_many_cells():
    keys = ball(300, 30)
    payload, rng, refused = SPARSE.encode(keys), random.Random(0), 0
    for _ in range(300):
        try:
            assert len(np.unique(SPARSE.decode(mutated(payload, rng), len(keys)))) == len(keys)
        except StreamError:
            refused += 1
    assert refused > 250


@pytest.mark.parametrize("options", [{"rate": 6}, {"rate": 7, "keep_order": True}, {"rate": 7, "tile_points": 2500}])
def test_a_visual_scan_takes_fewer_bytes_for_the_same_points(options):
    directions = np.random.default_rng(1).normal(size=(5000, 3))
    normals = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype("f4")
    cloud = pcacodec.PointCloud.from_arrays(normals * np.float32([1, 2, 1.5]), label=(normals[:, 0] > 0).astype("u1"))
    sparse, plain = (
        pcacodec.encode(cloud, visual=True, verify=True, preset=preset, **options) for preset in ("default", "fast")
    )
    assert sorted(pcacodec.decode(sparse).points.tolist()) == sorted(pcacodec.decode(plain).points.tolist())
    assert len(sparse) < len(plain) - len(cloud) / 8


def test_a_forged_grid_is_refused():
    normals = np.random.default_rng(2).normal(size=(700, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    cloud = pcacodec.PointCloud.from_arrays(normals, **dict(zip(("nx", "ny", "nz"), normals.T, strict=True)))
    header, tile = blocks_of(pcacodec.encode(cloud, visual=True, rate=7))
    (_, grid), *others = payloads_of(tile)
    assert grid[0] == SPARSE_MODE
    for at in range(1, len(grid)):
        for number in 2**64 - 2, 2**62, 126:
            forged = with_payloads(tile, [(GRID, grid[:at] + uint(number) + grid[at + 1 :]), *others])
            with pytest.raises(StreamError):
                pcacodec.decode(stream_of([header, forged]))
