cimport pcacodec.core.vector  # its header stops the compiler from fusing floats in all that import this
cimport cython
from libc.stdint cimport uint64_t


cdef enum:
    # Positions between cells are whole numbers of these parts of a cell.
    FRACTION_BITS = 4
    CELL = 1 << FRACTION_BITS


# A cube of 8 x 8 x 8 cells.
cdef struct Brick:
    uint64_t[8] slices  # by z: bit x + 8y says whether a cell is occupied
    unsigned short[64] cells_before  # by y + 8z: the brick's occupied cells in earlier rows
    int first  # the number of its first occupied cell


# The 2 x 2 x 2 bricks that a reader last asked for. Its next question is mostly about the same ones.
cdef struct Cursor:
    int[3] corner
    Brick* bricks[8]


@cython.final
cdef class VoxelMap:
    cdef Brick* bricks  # brick 0 is empty, and stands for all that are absent
    cdef object brick_memory
    # A hash table of the bricks, by their names.
    cdef long long[::1] slot_names
    cdef int[::1] slot_bricks
    cdef int hash_shift

    cdef Py_ssize_t slot_of(self, long long name) noexcept nogil
    cdef void aim(self, Cursor* cursor, int x, int y, int z) noexcept nogil
    cdef void window(self, Cursor* cursor, int x, int y, int z, int side, uint64_t* slices) noexcept nogil
    cdef void follow(self, Cursor* cursor, int x, int y, int z, int side) noexcept nogil
    cdef void numbers(self, Cursor* cursor, int x, int y, int z, int* numbers) noexcept nogil


# Private to voxels.py.
cdef long long name_of(int x, int y, int z) noexcept nogil
cdef int number_in(Brick* brick, int x, int row) noexcept nogil
cdef int row_of(Brick* brick, int row) noexcept nogil
