cdef enum:
    # A level is coded block by block, and a block in stages. The format fixes both numbers.
    BLOCK_NODES = 4096
    STAGES = 8
    NO_STAGE = STAGES  # added to the stage of a node that has only one child

    MAX_NEIGHBOURS = 26
    RESIDUAL_ONE = 256  # one step, in `recent_residual`


# What its neighbours read of a node. It fills one cache line.
cdef struct Node:
    float[3] mean  # colour
    float weight  # the number of points
    float[3] difference  # the upper child's mean less the lower child's. Zero until it is coded.
    float[3] centre  # the mean position, in cells
    float[3] span  # the upper child's centre less the lower child's
    short[3] recent_residual  # a running average of the residuals' sizes, over the splits from the root to here
    short log_variance  # what the network expected of the latest split, here or above
    int is_coded


cdef struct Extent:
    int start, middle  # the lower and the upper child's first points. A node ends where the next one starts.
    int cube  # the octree cube that the node lies in,
    unsigned char place  # and where: see core/neighbours.py
    unsigned char stage


# The nodes that exist around a node. A neighbour's rank numbers its offset, from the nearest.
cdef struct Neighbours:
    int count
    int[MAX_NEIGHBOURS + 1] nodes
    unsigned char[MAX_NEIGHBOURS + 2] ranks


cdef class ColourTree:
    cdef readonly int points
    cdef const long long[::1] keys
    cdef long long[:, ::1] position_sums

    # The present level.
    cdef readonly int bit  # of the keys, which tells a node's children apart. Negative within a cell.
    cdef readonly int size, splits  # how many nodes there are, and how many of them have two children
    cdef float per_side  # one over the mean side of a node
    cdef Node* nodes
    cdef Extent* extents

    # The octree cubes that the nodes lie in.
    cdef int cuts  # how often they have been halved
    cdef int[:, ::1] cube_neighbours  # by cube and slot
    cdef int[:, ::1] cube_members  # the node, by cube and place

    # The present stage's nodes.
    cdef int stage_size
    cdef int[BLOCK_NODES] stage_nodes
    cdef Neighbours* stage_neighbours

    cdef list memory

    cdef int stage_count(self) noexcept nogil
    cdef void list_stage(self, int number, int reach) noexcept nogil
    cdef void find_neighbours(self, int cube, int place, int reach, Neighbours* found) noexcept nogil
    cdef int upper_place(self) noexcept nogil
    cdef void number_children(self) noexcept nogil
    cdef void replace_by_children(self) noexcept nogil
    cdef void start_cubes(self)
    cdef void* allocate(self, Py_ssize_t size) except NULL


cdef void prefetch_sums(const long long* sums, Extent* extent) noexcept nogil

# Private to tree.py.
cdef void prefetch_cube(const int* around) noexcept nogil
cdef void measure(ColourTree tree, Py_ssize_t index, Py_ssize_t start, Py_ssize_t end) noexcept nogil
cdef Py_ssize_t find_middle(const long long* keys, Py_ssize_t start, Py_ssize_t end, int bit) noexcept nogil
cdef void child_mean(Node* parent, int weight, int is_upper, float* mean) noexcept nogil
cdef float per_mean_side(int bit) noexcept nogil
