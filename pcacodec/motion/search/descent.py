# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Chooses whole numbers for a field's nodes, one node at a time, by the error that they save and the bits they cost."""

import cython
import numpy as np

SWEEPS = cython.declare(cython.int, 3)
MAX_MOVES = cython.declare(cython.int, 4)  # of one node in one sweep, each by at most one along each axis
# About the nats that a node costs: for not being zero, for each component that is not, and for each further unit.
NODE_NATS = cython.declare(cython.float, 4)
COMPONENT_NATS = cython.declare(cython.float, 1.2)
UNIT_NATS = cython.declare(cython.float, 1)


def choose_indices(
    cubes_of_nodes: cython.int[:, ::1],
    cube_starts: cython.longlong[::1],
    weights: cython.float[:, ::1],
    curvatures: cython.float[:, :, ::1],
    pulls: cython.float[:, ::1],
) -> np.ndarray:
    """The (nodes, 3) indices, if moving sample i by x saves 2 x . pulls[i] - x . curvatures[i] x nats.

    `cubes_of_nodes` has, by place, the cube of which a node is that corner, or -1. A cube's samples are consecutive,
    and `weights` says how far each corner moves them. `pulls` is used up.
    """
    indices: cython.int[:, ::1] = np.zeros((cubes_of_nodes.shape[0], 3), np.int32)
    node_curvatures: cython.float[:, ::1] = np.zeros((cubes_of_nodes.shape[0], 9), np.float32)
    pull = cython.declare(cython.float[3])
    change = cython.declare(cython.int[3])
    with cython.nogil:
        for sweep in range(SWEEPS):
            for node in range(cubes_of_nodes.shape[0]):
                curvature = cython.address(node_curvatures[node, 0])
                pull[0] = pull[1] = pull[2] = 0
                for place in range(8):
                    cube = cubes_of_nodes[node, place]
                    for i in range(cube_starts[max(cube, 0)], cube_starts[cube + 1]):
                        weight, own = weights[i, place], cython.address(curvatures[i, 0, 0])
                        for a in range(3):
                            pull[a] += weight * pulls[i, a]
                        if sweep == 0:
                            for k in range(9):
                                curvature[k] += weight * weight * own[k]
                if not best_change(cython.address(indices[node, 0]), curvature, pull, change):
                    continue
                for a in range(3):
                    indices[node, a] += change[a]
                for place in range(8):
                    cube = cubes_of_nodes[node, place]
                    for i in range(cube_starts[max(cube, 0)], cube_starts[cube + 1]):
                        for a in range(3):
                            for b in range(3):
                                pulls[i, a] -= weights[i, place] * curvatures[i, a, b] * change[b]
    return np.asarray(indices)


def best_change(
    index: cython.p_int, curvature: cython.p_float, pull: cython.p_float, best: cython.p_int
) -> cython.bint:
    """Walks downhill from a node's index, and then compares the end with zero. Returns whether anything changes."""
    trial = cython.declare(cython.int[3])
    best[0] = best[1] = best[2] = 0
    least: cython.float = cost_of(best, index, curvature, pull)
    for _ in range(MAX_MOVES):
        before, x, y, z = least, best[0], best[1], best[2]
        for slot in range(27):
            trial[0], trial[1], trial[2] = x + slot % 3 - 1, y + slot // 3 % 3 - 1, z + slot // 9 - 1
            cost = cost_of(trial, index, curvature, pull)
            if cost < least:
                least, best[0], best[1], best[2] = cost, trial[0], trial[1], trial[2]
        if least == before:
            break
    for a in range(3):
        trial[a] = -index[a]
    if cost_of(trial, index, curvature, pull) < least + NODE_NATS:
        best[0], best[1], best[2] = trial[0], trial[1], trial[2]
    return best[0] | best[1] | best[2] != 0


def cost_of(change: cython.p_int, index: cython.p_int, curvature: cython.p_float, pull: cython.p_float) -> cython.float:
    """In nats, without NODE_NATS."""
    cost: cython.float = 0
    for a in range(3):
        row = curvature + 3 * a
        cost += change[a] * (row[0] * change[0] + row[1] * change[1] + row[2] * change[2] - 2 * pull[a])
        size = abs(index[a] + change[a])
        cost += (size > 0) * COMPONENT_NATS + max(size - 1, 0) * UNIT_NATS
    return cost
