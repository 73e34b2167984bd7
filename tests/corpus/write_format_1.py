"""Adds entries to format_1/. Run it with pcacodec 0.1.0 (commit b5af7b4) and its `sparsepcac` extra installed:

    python tests/corpus/write_format_1.py

It writes only the entries that are missing, and never touches one that exists.
"""

import io
import sys
from pathlib import Path

import numpy as np
from entries import add_entry

import pcacodec
from pcacodec import PointCloud

FOLDER = Path(__file__).parent / "format_1"
TESTS = Path(__file__).parents[1]
TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")


def random():
    return np.random.default_rng(0)


def paint(phase, noise=3):
    waves = np.sin(phase @ np.array([[1.0, 0.9, 0.5], [0.4, 0.6, 0.9], [0.7, 0.5, 0.2]]))
    return (128 + 100 * waves + random().normal(0, noise, phase.shape)).clip(0, 255).astype("u1")


def ball(radius=9, noise=3):
    """The voxels of a sphere in no order, and their colours."""
    cells = np.indices((2 * radius + 1,) * 3, "i2").reshape(3, -1).T
    xyz = random().permutation(cells[np.abs(np.linalg.norm(cells - radius, axis=1) - radius) < 0.5])
    return xyz.astype("f4"), paint(xyz / (4 + radius / 10), noise)


def sheet(count=400):
    xyz = random().uniform(-1, 1, (count, 3))
    xyz[:, 2] = 0.2 * np.sin(3 * xyz[:, 0]) * xyz[:, 1]
    return xyz, paint(3 * xyz)


def cloud(xyz, rgb=None, **others):
    return PointCloud.from_arrays(xyz, rgb, **others)


def presets():
    for preset in "fast", "default", "best":
        for rate in 1, 3.37, 7:
            yield f"preset-{preset}-{rate}", cloud(*ball(14, noise=8)), {"preset": preset, "rate": rate}
        dust = np.unique(random().integers(0, 2**18, (300, 3)) >> random().integers(0, 14, (300, 1)), axis=0)
        yield f"preset-{preset}-dust", cloud(dust, paint(np.log1p(dust))), {"preset": preset}
        yield f"preset-{preset}-duplicates", cloud(ball()[0] // 3, ball()[1]), {"preset": preset}
    xyz, _ = ball()
    static = random().integers(0, 2, xyz.shape).astype("u2") * 65535
    yield "rate-lowest", cloud(*ball()), {"psnr": 3}
    yield "rate-highest", cloud(xyz, static), {"bpp": 100}
    for rate, psnr in enumerate((46, 51, 56, 63), 8):
        yield f"rate-near-{rate}", cloud(xyz, ball()[1] / np.float32(256.5)), {"psnr": psnr}
    # Learning slows and thins out as a tile goes on, and a level of these has many blocks.
    yield "large-default", cloud(*ball(176, noise=6)), {"rate": 5}
    yield "large-fast", cloud(*ball(90, noise=8)), {"rate": 6, "preset": "fast"}
    yield "large-best", cloud(*ball(70, noise=8)), {"rate": 6, "preset": "best"}
    yield "large-lossless", cloud(*ball(60, noise=0.3)), {"lossless": True}


def sparsepcac():
    model = {"model": "sparsepcac"}
    for rate in range(1, 8):
        yield f"sparsepcac-{rate}", cloud(*ball(14, noise=8)), model | {"rate": rate}
    xyz, rgb = ball(14)
    checks = (xyz // 8).sum(1, keepdims=True) % 2 * np.full(3, 255)
    yield "sparsepcac-escapes", cloud(xyz, checks.astype("u1")), model | {"rate": 7}
    yield "sparsepcac-duplicates", cloud(xyz // 2, rgb), model
    yield "sparsepcac-scan", cloud(*sheet()), model
    yield "sparsepcac-parts", cloud(*ball(143)), model | {"rate": 2}


def positions():
    xyz, rgb = ball()
    real, colours = sheet()
    for kind in TYPES:
        yield f"position-{kind}", cloud((real * 100 + 100 * (kind[0] == "u")).astype(kind), colours), {}
    yield "position-narrowed", cloud(real.astype("f4").astype("f8"), colours), {}
    yield "position-digits", cloud((real * 50 + 637_000).round(2), colours), {}
    yield "position-step", cloud(xyz.astype("i8") * 1000 + 2**55 + 7, rgb), {}
    yield "position-affine", cloud(ball(14)[0] * np.float32(0.181731) - np.float32(3.7), ball(14)[1]), {}
    yield "position-steps-by-axis", cloud(xyz * np.float32([1, 4, 0.25]), rgb), {}
    yield "position-flat", cloud(real * [1, 1, 0], colours), {}
    yield "position-subnormal", cloud((real * 1e-40).astype("f4"), colours), {}
    yield "position-huge", cloud(real * 1e307, colours), {}
    yield "position-precision", cloud(real, colours), {"precision": 0.01}
    yield "position-precision-affine", cloud(real, colours), {"precision": 1 / 30}
    yield "position-bits", cloud(real.astype("f4"), colours), {"bits": 4}
    signed = xyz - 9
    signed[::7] *= -1
    yield "position-negative-zero", cloud(signed, rgb), {}
    holed = real.astype("f4")
    holed[:9, 0], holed[9:12, 1], holed[12, 2], holed[13] = np.nan, np.inf, -np.inf, 1e20
    tiled = {"tile_points": 100}
    yield "regions", cloud(holed, colours), tiled
    yield "regions-ordered", cloud(holed, colours, label=np.arange(400) % 3), tiled | {"keep_order": True}
    yield "regions-heap", cloud(np.ones((400, 3)), colours, label=np.arange(400)), tiled
    yield "attributes-only", cloud(holed, colours, label=np.arange(400) % 3), tiled | {"attributes_only": True}
    exact = {"attributes_only": True, "lossless": True, "keep_order": True}
    yield "attributes-only-ordered", cloud(xyz // 2, rgb), exact
    yield "attributes-only-affine", cloud(ball(14)[0] * np.float32(0.181731), ball(14)[1]), {"attributes_only": True}
    yield "no-points", cloud(xyz[:0], rgb[:0]), {}
    yield "one-point", cloud(xyz[:1], rgb[:1]), {}
    yield "one-point-lossless", cloud(xyz[:1], rgb[:1]), {"lossless": True}
    yield "no-colour", cloud(xyz), {}


def sensors():
    rng, pulse = random(), np.arange(20_000)
    across = np.abs(pulse % 400 - 200) * 37
    height = 900 + across // 50 + rng.integers(0, 3, len(pulse))
    xyz = np.stack([across + 48_000_000, pulse // 7 + across // 3, height], 1).astype("i4")
    time = 3.9e8 + np.cumsum(rng.choice([1.0122e-5, 1.0079e-5], len(pulse)))
    lidar = cloud(
        xyz, paint(xyz / 900), gps_time=time, flags=(pulse % 400 < 200).astype("u1"), echo=height * 3 + across
    )
    yield "scan-lidar", lidar, {"rate": 2}
    yield "scan-lidar-ordered", PointCloud(lidar.points[:3000]), {"keep_order": True, "lossless": True}
    yield "scan-decimal", cloud(xyz[:2000] / 100, paint(xyz[:2000] / 900), gps_time=time[:2000]), {}
    v, u = np.indices((45, 60), np.float32).reshape(2, -1)
    z = np.rint(800 + 2 * u + rng.integers(0, 2, len(u))).astype("f4") * np.float32(0.001)
    z[(u - 25) ** 2 + (v - 20) ** 2 < 80] = np.nan
    rays = np.stack([(u - 29.5) * z / 525, (v - 22.5) * z / 525, z], 1)
    yield "scan-rays", cloud(rays, paint(np.stack([u, v, u], 1) / 9)), {"keep_order": True}


def columns():
    rng, count = random(), 600
    rows = np.arange(count)
    line = np.stack([rows, rows // 2, 0 * rows], 1).astype("i2")
    patterns = {f"bits_{kind}": rng.integers(0, 256, count * int(kind[1]), "u1").view(kind) for kind in TYPES}
    yield "columns-any-bits", PointCloud(cloud(line, **patterns).points[:120]), {"keep_order": True}
    walk = np.cumsum(rng.integers(-40, 41, count))
    odd = (rng.integers(0, 40, count) / 10).astype("f4")
    odd[::50], odd[1::90], odd[2::70] = np.nan, -np.inf, -0.0
    forms = {
        "constant": np.full(count, -7),
        "flags": rng.integers(0, 4, count),
        "skewed": rng.geometric(0.02, count),
        "walk": walk,
        "follower": 3 * walk + rng.integers(0, 2, count),
        "wave": (np.sin(rows / 9) * 1e6).astype("i4"),
        "palette": rng.choice([3, 700, 9001, -5], count),
        "clock": np.cumsum(rng.choice([1001, 77_003], count)),
        "sensor": rng.integers(0, 60, count).astype("f4") * np.float32(0.0137131) + np.float32(0.3),
        "stepped": rng.integers(0, 50, count) * 12 + 5,
        "tenths": odd,
        "once_float": rng.random(count).astype("f4").astype("f8"),
        "ends": rng.choice([-(2**63), 2**63 - 1, 0], count),
        "leaps": np.cumsum(rng.integers(-(2**62), 2**62, count) >> rng.integers(0, 63, count)),
    }
    yield "columns-forms", cloud(line, **forms), {"keep_order": True}
    rows, walks = np.arange(17_000), np.cumsum(rng.integers(-1, 2, (2, 17_000)), axis=1)
    fillers = {f"filler_{k}": rows // (500 + k) % 2 for k in range(9)}
    guided = cloud(np.stack([rows % 130, rows // 130, 0 * rows], 1), a=walks[0], b=walks[1], **fillers, c=walks[0] * 5)
    yield "columns-long", guided, {"keep_order": True}


def colours():
    xyz, rgb = ball(7)
    depths = {
        "i1": (rgb // 2).astype("i1"),
        "u2-8-bit": rgb.astype("u2"),
        "u2-10-bit": rgb * np.uint16(4) + np.uint16(1),
        "u2-16-bit": rgb * np.uint16(257),
        "i4-undershoot": rgb.astype("i4") - 40,
        "u4": rgb * np.uint32(2**24),
        "i8": rgb * np.int64(2**55),
        "u8": rgb * np.uint64(2**56),
        "f2": (rgb / 255).astype("f2"),
        "f4": (rgb / 255).astype("f4"),
        "f4-255": rgb.astype("f4"),
        "f8-overshoot": rgb / 200,
    }
    wild = (rgb / 255).astype("f4")
    wild[:5, 1], wild[7, 2] = [np.nan, np.inf, -np.inf, 1e30, -9999], np.nan
    for name, values in (depths | {"u1": rgb, "outside": wild}).items():
        yield f"colour-{name}", cloud(xyz, values), {}
        yield f"colour-{name}-lossless", cloud(xyz, values), {"lossless": True}
    extremes = random().integers(0, 2, xyz.shape).astype("u1") * 255
    yield "colour-extremes-lossless", cloud(xyz, extremes), {"lossless": True}
    rows = np.arange(22_500)
    many = np.stack([3 * rows, 3 * rows + 1, 3 * rows + 2], 1).astype("i4") * 7
    yield "colour-coarse-palette", cloud(np.stack([rows, 0 * rows, 0 * rows], 1), many), {"lossless": True}
    mixed = cloud(xyz, red=rgb[:, 0], green=rgb[:, 1].astype("u2"), blue=rgb[:, 2].astype("f4"))
    yield "colour-mixed-types", mixed, {}
    # Format 1 finds position and colour by name, and these would change if the rule did.
    rivals = {"rgba": rgb[:, 0].astype("u4"), "X": rgb[:, 0], "r": rgb[:, 2], "g": rgb[:, 0], "b": rgb[:, 1]}
    yield "names-rivals", cloud(xyz, rgb, **rivals), {}
    yield "names-not-colour", cloud(xyz, red=rgb[:, 0], green=rgb[:, 1], rgba=rgb[:, 2].astype("u2")), {}
    yield "names-not-utf-8", cloud(xyz[:20], **{"h\udcf6he": rgb[:20, 0]}), {}


def files():
    """Each format's metadata, around the first points of a file."""
    names = (
        "all_names_upper_case alpha_varying colour_diffuse colour_r_g_b comment_empty_and_keywords comment_utf8 "
        "element_before_vertex meshlab_alpha_empty_face pcl_camera_ascii pcl_packed_rgb_float pcl_packed_rgba_uint "
        "sized_type_names"
    )
    for name in names.split():
        yield f"ply-{name}", pcacodec.read(TESTS / "inputs" / f"{name}.ply"), {"rate": 3}
    head = b"ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    lists = b"element edge 1\nproperty int vertex1\nproperty int vertex2\nelement grid 2\nproperty list uchar int at\n"
    yield "ply-lists", pcacodec.read(head + lists + b"end_header\n0 0 1\n1 0 0\n0 1 0\n0 2\n1 2\n0\n"), {}
    head = b"# a comment\nVERSION 0.7\nFIELDS x y z _ rgb hist\nSIZE 4 4 4 1 4 2\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 2\n"
    head += b"WIDTH 3\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 6\nDATA binary\n"
    grid = pcacodec.read(head + random().integers(0, 64, 6 * 24, "u1").tobytes())
    yield "pcd-organised", grid, {}
    file = io.BytesIO()
    pcacodec.write(file, cloud(*ball(4)), format="pcd")
    plain = pcacodec.read(file.getvalue())
    for encoding in b"ascii", b"binary_compressed":
        source = plain.source._replace(metadata=plain.source.metadata.replace(b"DATA binary", b"DATA " + encoding))
        yield f"pcd-{encoding.decode()}", PointCloud(plain.points, source), {}
    for path in sorted((TESTS / "faults").glob("*.la[sz]")):
        if path.stem not in ("las_1_5", "unchunked"):  # 0.1.0 cannot read them
            whole = pcacodec.read(path)
            yield f"las-{path.stem}", PointCloud(whole.points[:100], whole.source), {}
    yield from las_versions()


def las_versions():
    import laspy
    from laspy.vlrs.vlrlist import VLRList

    for point_format, version in enumerate(["1.1"] * 2 + ["1.2"] * 2 + ["1.3"] * 2 + ["1.4"] * 4 + ["1.5"]):
        header = laspy.LasHeader(point_format=point_format, version=version)
        header.add_extra_dim(laspy.ExtraBytesParams("echo width", "u2", scales=[0.1], offsets=[5]))
        header.vlrs.append(laspy.VLR("copc" if point_format == 7 else "someone", 1, "a record", bytes(range(160))))
        las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(40, header=header))
        las.points.array.view("u1")[:] = random().integers(0, 4, las.points.array.nbytes)
        if version >= "1.4":
            las.evlrs = VLRList([laspy.VLR("someone", 2, "an extended record", b"after the points")])
        file = io.BytesIO()
        las.write(file, do_compress=point_format % 2 == 1)
        yield f"las-format-{point_format}", pcacodec.read(file.getvalue()), {}


if __name__ == "__main__":
    if pcacodec.__version__ != "0.1.0":
        sys.exit("only pcacodec 0.1.0 writes format 1")
    for group in presets, sparsepcac, positions, sensors, columns, colours, files:
        for name, source, options in group():
            if not (FOLDER / f"{name}.pcac").exists():
                add_entry(FOLDER, name, pcacodec.encode(source, **options), source)
