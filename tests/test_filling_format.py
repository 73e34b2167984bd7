"""Filled positions and interpolated colour decode as docs/format/filling.md says."""

import io

import numpy as np
import pytest
from conftest import voxel_cloud
from plain_filling import interpolated, smoothed, voxels_of
from plain_occupancy import decode_occupancy

import pcacodec
from pcacodec import PointCloud
from pcacodec.colour.multiscale import Multiscale
from pcacodec.core.morton import to_keys
from pcacodec.core.weights import load_weights
from pcacodec.geometry.grid import read_grid
from pcacodec.stream.container import StreamReader
from pcacodec.stream.tile import Kind
from pcacodec.stream.wire import Reader

FILLED, PLAIN = 3, 4
COARSE, SMOOTHED = 16, 11


def tile_voxels(header, tile):
    head = Reader(tile.one(Kind.GRID))
    mode = head.uint()
    assert mode % PLAIN == FILLED
    origin = [0, 0, 0] if mode > PLAIN else [axis.origin for axis in read_grid(head, [np.dtype("f4")] * 3)]
    low, high = ([head.uint() for _ in range(3)] for _ in range(2))
    cuts, _, stray_count, threshold = head.uint(), head.uint(), head.uint(), head.sint()
    occupancy, filling = (load_weights(f"{name}-fast").tensors for name in ("geometry", "filling"))
    cells = decode_occupancy(filling, tile.one(Kind.CELLS))
    strays = decode_occupancy(occupancy, tile.one(Kind.OCCUPANCY)) if stray_count else []
    voxels = voxels_of(filling, header.coding.visual.cell_width, origin, low, high, cuts, threshold, cells, strays)
    return np.add(voxels, origin)


@pytest.mark.parametrize(
    "options", [{"cell": 2}, {"cell": 7}, {"rate": 5.4}, {"rate": 2.5}, {"cell": 3, "tile_points": 1500}], ids=str
)
def test_the_page_gives_the_same_points(options):
    specks = [[60, 3, 3], [61, 40, 8]]
    xyz = np.vstack([voxel_cloud(14).xyz, specks]).astype(np.float32) + np.float32([-1000, 0, 77])
    stream = pcacodec.encode(xyz, visual=True, preset="fast", **options)
    reader = StreamReader(io.BytesIO(stream))
    expected = np.vstack([tile_voxels(reader.header, tile) for _, tile in reader.tiles()])
    assert sorted(pcacodec.decode(stream).xyz.tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize(("way", "rate"), [(COARSE, 1), (SMOOTHED, 7)])
def test_the_page_gives_the_same_colours(way, rate):
    cloud = voxel_cloud(14)
    stream = pcacodec.encode(PointCloud.from_arrays(cloud.xyz, cloud.rgb // 4), visual=True, rate=rate)
    reader, decoded = StreamReader(io.BytesIO(stream)), pcacodec.decode(stream)
    ((_, tile),) = reader.tiles()
    payload, keys, rate = tile.one(Kind.COLOUR), to_keys(decoded.xyz), reader.header.coding.rate
    assert payload[0] == way
    if way == COARSE:
        levels = interpolated(
            keys.tolist(), Multiscale("default").decode(np.unique(keys >> 3), [payload[1:]], rate + 0.625)
        )
    else:
        levels = smoothed(keys.tolist(), Multiscale("default").decode(keys, [payload[1:]], rate - 3 * way / 128), way)
    assert np.array_equal(decoded.rgb, np.rint(levels.clip(0, 255)))
