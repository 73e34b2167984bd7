import io
from pathlib import Path

import laspy
import laszip
import numpy as np

from pcacodec.formats import write

FAULTS = Path(__file__).parent / "faults"


def written(cloud, **options):
    file = io.BytesIO()
    write(file, cloud, **options)
    return file.getvalue()


def written_with_notes(cloud, **options):
    file = io.BytesIO()
    notes = write(file, cloud, **options)
    return file.getvalue(), "\n".join(notes)


def las_file(point_format=7, compress=False, count=300, backend=laspy.LazBackend.Laszip):
    """Random records with a scaled extra field, a coordinate system and, in LAS 1.4, a record after the points."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.array([0.01, 0.01, 0.001]), np.array([5e5, 4e6, 0])
    header.add_extra_dim(laspy.ExtraBytesParams("pulse width", "u2", scales=[0.5], offsets=[1.0]))
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "WKT", b'PROJCS["somewhere"]\0'))
    rng, dtype = np.random.default_rng(point_format), header.point_format.dtype()
    records = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()
    for name in dtype.names:
        if name in ("X", "Y", "Z") or dtype[name].kind == "f":
            records[name] = rng.integers(-5000, 5000, count)
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if header.version.minor >= 4:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 7, "after the points", b"trailer")])
    las.write(file := io.BytesIO(), do_compress=compress, laz_backend=backend)
    return file.getvalue()


def records_by_laszip(data):
    """The bytes of a whole file's points, as LASzip reads them."""
    reader = laszip.LasUnZipper(io.BytesIO(data))
    count = reader.header.number_of_point_records or reader.header.extended_number_of_point_records
    records = bytearray(count * reader.header.point_data_record_length)
    reader.decompress_into(records)
    return bytes(records)


def assert_same(points, expected):
    assert points.dtype == expected.dtype
    assert points.tobytes() == expected.tobytes()


def mutated(data, rng):
    data, words = bytearray(data), [b"-1", b"99999999999", b"list uchar", b"\n", b"\r", b" ", b"nan", b"1e999", b"0"]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([400, len(data)])))
        data[at : at + rng.choice([0, 1, 1, 4, 30])] = rng.choice([rng.choice(words), rng.randbytes(1)])
    return bytes(data[: rng.choice([len(data)] * 4 + [rng.randrange(len(data))])])
