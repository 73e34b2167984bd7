"""An entry of the corpus: a stream, and a line of entries.jsonl that says what it decodes to.

It uses only the public functions, so that every release can run it.
"""

import hashlib
import io
import json

import numpy as np

import pcacodec

PREVIEW_LEVELS = (1, 3, 21)
SAMPLED_COLOURS = 500  # of a sparsepcac stream, whose colours may differ by one level between machines


def read_entries(folder):
    lines = (folder / "entries.jsonl").read_text().splitlines()
    return {entry["name"]: entry for entry in map(json.loads, lines)}


def add_entry(folder, name, stream, source=None):
    """Fails if the entry exists."""
    folder.mkdir(exist_ok=True)
    with open(folder / f"{name}.pcac", "xb") as file:
        file.write(stream)
    if pcacodec.info(stream).attributes_only:
        with open(folder / f"{name}.geometry.ply", "xb") as file:
            pcacodec.write(file, pcacodec.PointCloud.from_arrays(source.xyz[::-1]))
    with open(folder / "entries.jsonl", "a") as file:
        print(json.dumps(observe(folder, name)), file=file)


def observe(folder, name, threads=None):
    """What the installed pcacodec makes of a stream, as hashes."""
    stream, reference = (folder / f"{name}.pcac").read_bytes(), folder / f"{name}.geometry.ply"
    info, how = pcacodec.info(stream), {"geometry": reference if reference.exists() else None, "threads": threads}
    cloud = pcacodec.decode(stream, **how)
    seen = {"name": name, "model": info.model, "stream": _hash(stream), "ordered": cloud.ordered}
    seen["properties"] = _hash(ascii(cloud.points.dtype.descr).encode())
    seen["metadata"] = _hash(cloud.source.format.encode() + cloud.source.metadata)
    if info.model == "sparsepcac":
        sampled = cloud.rgb[:: len(cloud) // SAMPLED_COLOURS + 1]
        return seen | {"positions": _hash(cloud.xyz.tobytes()), "colours": sampled.tobytes().hex()}
    seen["points"] = _hash(cloud.points.tobytes())
    if len(cloud) < 50_000:
        seen["previews"] = [_hash(pcacodec.decode(stream, level=n, **how).points.tobytes()) for n in PREVIEW_LEVELS]
        box = (0, 0, -np.inf, np.inf, np.inf, np.inf)
        seen["box"] = _hash(pcacodec.decode(stream, box=box, **how).points.tobytes())
    if cloud.source.metadata:  # writing a file parses the stored metadata again
        file = io.BytesIO()
        pcacodec.write(file, cloud, format=cloud.source.format)
        seen["file"] = _hash(file.getvalue())
    return seen


def _hash(data):
    return hashlib.sha256(data).hexdigest()[:24]
