"""A cloud's properties as its users know them: positions in world units, and each packed value under its own name."""

from collections.abc import Collection

import numpy as np

from pcacodec import formats
from pcacodec.cloud import COLOUR_NAMES, ChunkedCloud, find_roles, packed_colour, properties_of
from pcacodec.formats import rows
from pcacodec.normals import find_normals

Columns = dict[str, np.ndarray]

LAS_POINT_FORMATS = (1, 6)  # between them, these have all the fields that a LAS file cannot leave out


class Layout:
    """Names are those of the plain form for LAS, or if the cloud meets `another_format`. Otherwise they are its own."""

    def __init__(self, cloud: ChunkedCloud, another_format: bool) -> None:
        self._cloud, self._stored = cloud, find_roles(cloud.dtype)
        self._is_plain = another_format or cloud.source.format == "las"
        nothing = np.empty(0, cloud.dtype)
        roles = find_roles(self._named(nothing).dtype)
        self.position, self.colour, self.others = list(roles.position), list(roles.colour), list(roles.others)
        self.normal = list(find_normals(roles.dtype))
        columns = self.read(nothing, self.position + self.colour + self.others)
        self.types = {name: columns[name].dtype for name in roles.dtype.names or ()}

    @property
    def imposed(self) -> set[str]:
        """The fields that a file of this format has, whether or not there was anything to put in them."""
        if self._cloud.source.format == "las":
            import laspy

            return {name for number in LAS_POINT_FORMATS for name in laspy.PointFormat(number).dimension_names}
        return {"rgb_top"} if packed_colour(self._cloud.dtype) else set()

    def read(self, records: np.ndarray, names: Collection[str]) -> Columns:
        """At least the columns with these names. Only the other properties need the slow plain form."""
        stored = records.view(self._stored.dtype)
        columns = {name: stored[field] for name, field in zip(self.colour, self._stored.colour, strict=True)}
        scales, offsets = self._cloud.source.scale_and_offset
        for name, field, scale, offset in zip(self.position, self._stored.position, scales, offsets, strict=True):
            if name in names:
                columns[name] = stored[field] * scale + offset if self._cloud.source.format == "las" else stored[field]
        if wanted := [name for name in self.others if name in names]:
            named = self._named(records)
            columns |= {name: named[name] for name in wanted}
        return columns

    def _named(self, records: np.ndarray) -> np.ndarray:
        if self._is_plain:
            cloud = ChunkedCloud(records.dtype, len(records), [records], self._cloud.source)
            return formats.plain_form(cloud).join().points
        return records.view(_with_named_channels(records.dtype))


def stack(columns: Columns, names: list[str]) -> np.ndarray:
    return np.stack([columns[name] for name in names], axis=1)


def _with_named_channels(dtype: np.dtype) -> np.dtype:
    """The same record, with the four bytes of a packed colour as red, green, blue and alpha."""
    roles, own_names = find_roles(dtype), set(dtype.names or ())
    channels = dict(zip(roles.colour, COLOUR_NAMES[0], strict=False))
    properties = [
        (name if name in own_names else rows.unused_name(channels.get(name, "alpha"), own_names), kind)
        for name, kind in properties_of(roles.dtype)
    ]
    return np.dtype(properties)
