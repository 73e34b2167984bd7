"""A second decoder that follows docs/format/filling.md, keeps its names, and uses nothing of the package."""

from itertools import groupby, product

import numpy as np
from plain_network import PlainNetwork, coordinates, single

AXES = [tuple(axis) for axis in np.eye(3, dtype=int)]


def moved(at, offset, times=1):
    return tuple(int(a + times * b) for a, b in zip(at, offset, strict=True))


def ranks_of(tensors, side, zoom, cell_keys, lean):
    """Here `side` is the page's N."""
    cells, network = {tuple(coordinates(key)) for key in cell_keys}, PlainNetwork(tensors, f"fill{side}")
    values = {}
    for block in {moved(cell, corner, -1) for cell in cells for corner in product(range(2), repeat=3)}:
        offsets = [offset for offset in product(range(-2, 4), repeat=3) if moved(block, offset) in cells]
        outputs = network.forward({(x + 2) + 6 * (y + 2) + 36 * (z + 2): 4096 for x, y, z in offsets})
        scores = np.clip(outputs[: side**3] >> 6, -128, 127).tolist()
        if max(scores) > -80:
            for x, y, z in product(range(side), repeat=3):
                values[moved((x, y, z), block, side)] = scores[x + side * (y + side * z)]

    def neighbours(site, axis, outside):
        return [values.get(moved(site, axis, step), outside) for step in (-1, 1)]

    def smooth(site, a, outside, leans):
        before, after = neighbours(site, AXES[a], outside)
        return 2 * values[site] + before + after + ((after - before) * lean(a, site[a]) >> 3) * leans

    for a, outside in enumerate((-128, -512, -2048)):
        values = {site: smooth(site, a, outside, leans=zoom == 1) for site in values}
    if zoom == 2:
        values = {moved(at, site, 2): value for site, value in values.items() for at in product(range(2), repeat=3)}
        for a in range(3):
            values = {site: smooth(site, a, -8192, leans=True) >> 2 for site in values}

    def is_peak(site, axis):
        value, (before, after) = values[site], neighbours(site, axis, -8192)
        return before < value >= after and 2 * value > before + after + least_bend // zoom

    peak_gain, least_bend = map(int, tensors[f"fill{side}.settings"])
    peaks = {site: value for site, value in values.items() if any(is_peak(site, axis) for axis in AXES)}
    sure = -1792 - 128 * max(side - 4, 0)
    return values | {site: 32767 if value > sure else value + peak_gain for site, value in peaks.items()}


def voxels_of(tensors, width, origin, low, high, cuts, threshold, cell_keys, stray_keys):
    """The tile's points, as a sorted list of (x, y, z) from the origin."""
    zoom = 1 if width <= 512 else 2
    side = -(-width // (64 * zoom)) * zoom

    def centre(a, layer):
        return (2 * layer + 1) * width - 2 * side * (64 * origin[a] % width)

    def lean(a, layer):
        return min(max((8 * (64 * side - centre(a, layer) % (128 * side)) + width // 2) // width, -8), 8)

    def voxel_of(a, layer):
        voxel = centre(a, layer) // (128 * side)
        is_cut_off = (voxel < low[a] and cuts >> a & 1) or (voxel > high[a] and cuts >> 3 + a & 1)
        return None if is_cut_off else min(max(voxel, low[a]), high[a])

    sites = [site for site, rank in ranks_of(tensors, side // zoom, zoom, cell_keys, lean).items() if rank > threshold]
    filled = {tuple(map(voxel_of, range(3), site)) for site in sites}
    h = 1 if side <= 4 else 2
    strays = {tuple(np.clip((2 * np.array(coordinates(key)) + 1) * h, low, high).tolist()) for key in stray_keys}
    return sorted([*(voxel for voxel in filled if None not in voxel), *strays])


def interpolated(keys, coarse_levels):
    cells = dict(
        zip((tuple(coordinates(key)) for key in sorted({key >> 3 for key in keys})), coarse_levels, strict=True)
    )
    levels = []
    for key in keys:
        own, sides = coordinates(key >> 3), [2 * (key >> axis & 1) - 1 for axis in range(3)]
        total, weights = np.zeros(3, single), single(0)
        for z, y, x in product(range(2), repeat=3):
            cell, weight = moved(own, np.multiply(sides, (x, y, z))), single(3 ** (3 - x - y - z))
            if cell in cells:
                total, weights = total + weight * cells[cell], weights + weight
        levels.append(total / weights)
    return np.array(levels)


def smoothed(keys, levels, s):
    cells = [
        [level for _, level in points] for _, points in groupby(zip(keys, levels, strict=True), lambda p: p[0] >> 3)
    ]
    return (interpolated(keys, [sum(cell) / single(len(cell)) for cell in cells]) - levels) * single(s / 32) + levels
