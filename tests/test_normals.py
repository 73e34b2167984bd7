"""The coder of lossy normals, for one tile."""

import random

import numpy as np
import pytest
from file_helpers import mutated
from plain_normals import DirectionDecoder

from pcacodec.core.morton import to_keys
from pcacodec.errors import StreamError
from pcacodec.normals import coder, find_normals
from pcacodec.stream.wire import Reader


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def in_tree_order(cells, normals):
    cells = np.rint(cells).astype(np.int64)
    order = np.argsort(to_keys(cells), kind="stable")
    return cells[order], normals[order]


def ball(count, radius, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    normals = unit(rng.normal(size=(count, 3)))
    return in_tree_order(radius * (normals + 1), unit(normals + rng.normal(0, noise, normals.shape)))


def round_trip(cells, normals, rate=7):
    """The payload, and the normals that it decodes to."""
    columns = [np.ascontiguousarray(column) for column in normals.T]
    payload, promised = coder.encode(cells, columns, rate)
    decoded = coder.decode(cells, payload, [normals.dtype] * 3)
    assert [column.tobytes() for column in decoded] == [column.tobytes() for column in promised]
    assert all(column.dtype == normals.dtype for column in decoded)
    return payload, np.stack(decoded, axis=1)


def degrees(a, b):
    return 2 * np.degrees(np.arcsin(np.linalg.norm(unit(a.astype("f8")) - unit(b.astype("f8")), axis=1) / 2))


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("x nz ny nx", "nx ny nz"),
        ("normal_x normal_y normal_z curvature", "normal_x normal_y normal_z"),
        ("NormalX NormalY NormalZ", "NormalX NormalY NormalZ"),
        ("Nx Ny z", ""),
    ],
)
def test_normals_are_found_by_name(names, found):
    assert find_normals(np.dtype([(name, "f4") for name in names.split()])) == tuple(found.split())


def test_the_error_and_the_size_follow_the_rate():
    cells, normals = ball(3000, 100, noise=0.2)
    results = [round_trip(cells, normals, rate) for rate in (1, 2, 3, 4.5, 6, 7)]
    sizes, errors = [len(payload) for payload, _ in results], [degrees(normals, back).mean() for _, back in results]
    assert sizes == sorted(sizes)
    assert errors == sorted(errors, reverse=True)
    assert 10 < errors[0] < 20
    assert 0.15 < errors[-1] < 0.165
    assert degrees(normals, results[-1][1]).max() < 1
    assert np.allclose(np.linalg.norm(results[-1][1], axis=1), 1, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("radius", "rate", "most_bits", "most_degrees"), [(15, 1, 0.1, 8), (500, 1, 0.1, 2), (500, 6, 0.2, 0.5)]
)
def test_a_smooth_surface_costs_next_to_nothing(radius, rate, most_bits, most_degrees):
    cells, normals = ball(8000, radius)
    payload, back = round_trip(cells, normals, rate)
    assert 8 * len(payload) / len(cells) < most_bits
    assert degrees(normals, back).mean() < most_degrees


def test_normals_without_an_orientation_keep_their_signs_for_a_bit_each():
    cells, normals = ball(4000, 200, noise=0.02)
    signed = normals * np.random.default_rng(1).choice([-1, 1], (len(cells), 1))
    payload, back = round_trip(cells, signed)
    assert degrees(signed, back).max() < 1
    assert 8 * (len(payload) - len(round_trip(cells, normals)[0])) / len(cells) < 1.1


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
@pytest.mark.parametrize("share", [0.2, 1])
def test_what_has_no_direction_is_exact(kind, share):
    cells, normals = ball(500, 50)
    rng, normals = np.random.default_rng(2), normals.astype(kind)
    odd = rng.random(len(cells)) < share
    normals[odd] = rng.choice([[0, 0, 0], [0, -0.0, 0], [np.nan] * 3, [0.5, np.nan, 1], [-np.inf, 0, 0]], odd.sum())
    _, back = round_trip(cells, normals)
    assert back[odd].tobytes() == normals[odd].tobytes()
    assert (degrees(normals[~odd], back[~odd]) < 1).all()


@pytest.mark.parametrize(("rate", "tolerance"), [(1, 1 / 32), (7, 0.0101)])
def test_lengths_that_carry_meaning_are_kept(rate, tolerance):
    cells, normals = ball(1000, 50)
    lengths = np.exp(np.random.default_rng(3).uniform(-20, 20, len(cells)))
    _, back = round_trip(cells, normals * lengths[:, None], rate)
    assert np.abs(np.linalg.norm(back, axis=1) / lengths - 1).max() <= tolerance


@pytest.mark.parametrize(
    ("kind", "length", "centre"),
    [("i1", 127, 0), ("i2", 32767, 0), ("u1", 127, 128), ("u2", 511, 512), ("i8", 1e12, 0)],
)
def test_integers_cost_about_what_floats_do(kind, length, centre):
    cells, normals = ball(2000, 100, noise=0.05)
    whole = np.rint(normals * length + centre).astype(kind)
    payload, back = round_trip(cells, whole)
    assert np.abs(back.astype("f8") - whole).max() <= 0.02 * length
    assert len(payload) < 1.03 * len(round_trip(cells, normals)[0])


def odd_tile(seed):
    """From one cell to the whole grid, and from one point up, with repeats, lines, planes and far points."""
    rng = np.random.default_rng(seed)
    count = rng.choice([1, 2, 5, 13, 14, 70, 150])
    cells = rng.integers(0, rng.choice([1, 3, 40, 2**21], 3), (count, 3))
    cells[rng.random(count) < 0.05] = 2**21 - 1
    normals = rng.normal(size=3) + rng.choice([0, 0.02, 5]) * rng.normal(size=(count, 3))
    return *in_tree_order(cells, unit(normals)), rng.uniform(1, 7)


@pytest.mark.parametrize("seed", range(60))
def test_any_tile_comes_back_within_two_steps(seed):
    cells, normals, rate = odd_tile(seed)
    assert degrees(normals, round_trip(cells, normals, rate)[1]).max() < 2 * 50 / 2 ** (rate - 1)


def test_many_points_in_one_cell_take_no_longer():
    normals = np.tile([0.6, 0, 0.8], (100_000, 1))
    payload, back = round_trip(np.zeros(normals.shape, np.int64), normals)
    assert len(payload) < 150
    assert degrees(normals, back).max() < 1


def test_the_page_of_the_format_is_enough_to_decode():
    tops = set()
    for cells, normals, rate in [(*ball(300, 8), 7), (*ball(300, 60, noise=0.3), 5), *map(odd_tile, range(12))]:
        payload, back = round_trip(cells, normals, rate)
        source = Reader(payload)
        source.blob()
        step, top, centre, _, usual = source.uint(), source.uint(), source.uint(), source.uint(), source.f64()
        plain = DirectionDecoder(source.take(source.left))
        assert (plain.decode(cells, step, top) * usual + centre).tobytes() == back.tobytes()
        assert plain.bits.is_used_up()
        tops.add(top > 0)
    assert tops == {False, True}


def test_a_damaged_payload_is_refused_or_gives_numbers():
    cells, normals = ball(400, 30, noise=0.1)
    payload, rng, refused = round_trip(cells, normals)[0], random.Random(0), 0
    for _ in range(300):
        try:
            assert np.isfinite(coder.decode(cells, mutated(payload, rng), [normals.dtype] * 3)).all()
        except StreamError:
            refused += 1
    assert refused > 250
