"""The ranges that the format allows. A decoder refuses a stream that goes beyond them."""

MAX_METADATA = 64 << 20  # bytes of all that a file holds besides its points
MAX_TILE_POINTS = 2**22
MAX_TILE_BYTES = 2**29  # of a tile's decoded records
MAX_TILE_STREAMS = 64
MAX_ZONES = 64
MAX_CELL = 8  # voxels along the side of a cell that is filled
MAX_WIDE_CELL = 14  # with interpolation. The blocks of wider ones would often pass the `filling_limit`.
CELL_STEPS = 64  # such a cell's width is stored as a whole number of these fractions of a voxel
MAX_FILLED_ORIGIN = 2**40  # in voxels
MAX_SORTED_POINTS = 2**21  # between two splitters of a sort

RATE_STEPS = 1024  # a rate is stored as a whole number of these fractions
LOWEST_RATE, HIGHEST_RATE = -2, 12


def filling_limit(points: int) -> int:
    """The most voxels that the blocks of a tile of so many points may have. A surface needs about half as many."""
    return min(2**20 + 48 * points, 2**27)


def tile_limit(record_size: int) -> int:
    """The most points that a tile may have."""
    return min(MAX_TILE_POINTS, MAX_TILE_BYTES // record_size)
