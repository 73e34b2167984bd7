"""From LAS records to plain properties."""

import laspy
import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.formats import las, rows
from pcacodec.formats.las.properties import Extra


def from_las(cloud: ChunkedCloud) -> ChunkedCloud:
    """Positions in world units as doubles, each bit field as a property, and extra bytes as what they mean."""
    header = las.header_of(cloud)
    point_format = laspy.PointFormat(header.point_format)
    standard = [name for name in point_format.dimension_names if name not in ("X", "Y", "Z")]
    extras = header.all_extras
    described = header.dtype_with(extras)

    def convert(chunk: np.ndarray) -> np.ndarray:
        chunk = chunk.view(described)
        record = laspy.PackedPointRecord(rows.by_name(chunk, point_format.dtype()), point_format)
        placement = zip("xyz", header.scales, header.offsets, strict=True)
        columns = {axis: chunk[axis.upper()] * scale + offset for axis, scale, offset in placement}
        columns |= {name: np.asarray(record[name]) for name in standard}
        taken = set(columns)
        for extra in extras:
            word = "_".join(extra.name.split()) or "extra_bytes"
            columns[rows.unused_name(word, taken)] = _meaning(chunk[extra.name], extra)
        return rows.from_columns(columns)

    return rows.mapped(cloud, convert)


@np.errstate(all="ignore")
def _meaning(stored: np.ndarray, extra: Extra) -> np.ndarray:
    """The values with their scale and offset, and NaN for no data."""
    is_scaled = (extra.scale, extra.offset) != (1, 0)
    values = stored * np.float64(extra.scale) + extra.offset if is_scaled else stored
    if extra.no_data is None or rows.is_64_bit_integer(values.dtype):  # no float holds all of those
        return values
    no_data = extra.no_data.astype(stored.dtype) if stored.dtype.kind == "f" else extra.no_data
    exact_float = np.result_type(values.dtype, np.float32)
    return np.where(stored == no_data, np.nan, values.astype(exact_float))
