from pcacodec.core.bits cimport Bits
from pcacodec.core.neighbours cimport SLOTS
from pcacodec.core.network cimport Layer, Network
from pcacodec.geometry.occupancy.octree cimport OctreeLevel
from pcacodec.geometry.occupancy.reference cimport Reference


# The network's inputs, by their first row. Those that mark a case are one if it holds, and inactive otherwise.
cdef enum:
    # Marks the children of each neighbour that is coded: by slot, half of its byte, and that half's four bits.
    CODED_NEIGHBOURS = 0
    # Marks the shape around each neighbour still to be coded, and around the node itself: by slot and its `faces`.
    WAITING_NEIGHBOURS = CODED_NEIGHBOURS + SLOTS * 2 * 16
    # Marks the nodes exactly two away, by their offset in a 7 x 7 x 7 box. The centre marks that they were looked for.
    RING = WAITING_NEIGHBOURS + SLOTS * 64
    RING_CENTRE = RING + 7 * 7 * 7 // 2
    # How often the children in the plane through the node were there: by axis, then as in `Plane`.
    PLANES = RING + 7 * 7 * 7
    # Marks the node's height above the cells (0, 1, 2 or more) and its place among its siblings.
    HEIGHT_AND_PLACE = PLANES + 3 * 4
    # A quarter of the mean number of children: of the level above, and of the nodes coded lately.
    CHILDREN_ABOVE = HEIGHT_AND_PLACE + 4 * 8
    CHILDREN_LATELY = CHILDREN_ABOVE + 1
    INPUT_COUNT = CHILDREN_LATELY + 1  # of a still frame. reference.pxd lists what a predicted one has besides.

# The outputs are the logits of an occupancy byte's bits, from the lowest. A bit's output is numbered by its prefix: a
# one followed by the bits before it.
cdef enum:
    OUTPUT_COUNT = 256
    SEVEN_ZEROS = 128  # after this prefix the last bit must be one

cdef enum:
    PLANE_COUNT = 4096  # along each axis. Planes further apart share their averages.


# Running averages of +1 if a node in this plane had a child in its lower or upper half, and of -1 if not.
cdef struct Plane:
    short[2] fast, slow


# What learning needs to know of a coded node.
cdef struct OccupancySample:
    int occupancy
    int weight  # in 16ths


cdef class OccupancyCoder(Network):
    cdef float full_error  # a node whose probabilities are wrong by this much in all is as important as any
    cdef float ring_below  # the ring is looked at if fewer of the slots than this are filled
    cdef float sparse_share  # of the sparse nodes, that are learnt from
    cdef int children_lately
    cdef bint sees_reference
    cdef Reference reference
    cdef Plane[3][PLANE_COUNT] planes
    cdef OccupancySample sample

    cdef long long code_level(
        self, Bits bits, OctreeLevel above, OctreeLevel level, int height, const unsigned char* truth
    ) noexcept nogil
    cdef int code_byte(self, Bits bits, int truth) noexcept nogil
    cdef void adapt(self, int error, int neighbours) noexcept nogil
    cdef float pick_node(self, int error, float share) noexcept nogil
    cdef void differentiate(self) noexcept nogil


# Private to coder.py.
cdef void add_input(Layer* layer, int row, int value) noexcept nogil
cdef int list_neighbours(Layer* layer, OctreeLevel level, int node) noexcept nogil
cdef void list_ring(Layer* layer, OctreeLevel above, int parent, int place) noexcept nogil
cdef int plane_number(long long key, int axis) noexcept nogil
cdef void list_planes(Layer* layer, Plane** planes) noexcept nogil
cdef void update_planes(Plane** planes, int occupancy) noexcept nogil
