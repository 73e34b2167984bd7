cimport pcacodec.core.vector  # its header stops the compiler from fusing floats here, and in all that import this


cdef enum:
    MAX_LAYERS = 4
    MAX_INPUTS = 3072
    MAX_ACTIVE = 320  # inputs that have a value at one time, with room to write a few too many
    MAX_WIDTH = 512
    MAX_HIDDEN_WIDTH = 256  # all of a hidden layer's units may be active inputs of the next
    GROUP = 32  # a layer's width is a whole number of these groups of columns, and a group a whole number of vectors
    MAX_GROUPS = MAX_WIDTH // GROUP
    STRIP = 4 * GROUP  # columns that are summed together, in vector registers

    # What stands for 1.0 in each kind of int16 number.
    ONE = 4096  # inputs and gradients
    OUTPUT_ONE = 1024
    WEIGHT_ONE = 8192

    TO_LOGIT = 2  # shifted right by this, an output in nats becomes the entropy coder's logit

    OUTPUT_TO_INPUT_SHIFT = 2
    RELU_CEILING = 8191  # a hidden unit's output is capped just below 8.0, the most that an input can hold
    MAX_GRADIENT = 32767
    MAX_STEP = 32000  # leaves room in an int16 for the dither


cdef struct Layer:
    short[MAX_INPUTS] values  # the inputs, by row of the weights
    short[MAX_WIDTH] outputs
    short[MAX_WIDTH] gradient  # how fast the loss falls as each output rises
    unsigned short[MAX_ACTIVE] rows  # the active inputs, followed by the bias's row. All other inputs count as zero.
    int active  # how many inputs are active
    int inputs, width
    float learning_rate
    short* weights  # inputs + 1 rows of `width` columns; the last row is the bias


cdef class Network:
    cdef Layer* layers[MAX_LAYERS]
    cdef int depth
    cdef Layer* first  # a model writes its inputs here,
    cdef short* outputs  # reads the last layer's outputs here,
    cdef short* gradient  # and writes their gradient here
    cdef readonly list weights
    cdef list layer_memory

    cdef public float updates  # steps of learning so far
    cdef float rate_half_life, share_half_life  # the updates after which the rates and `learning_share` have halved
    cdef float importance_left_over  # see `pick`
    cdef unsigned int dither

    cdef void forward(self) noexcept nogil
    cdef void forward_to_last_layer(self) noexcept nogil
    cdef void compute_outputs(self, int first_column, int columns) noexcept nogil
    cdef float learning_share(self) noexcept nogil
    cdef float pick(self, float importance) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef void backpropagate(self) noexcept nogil
    cdef void learn(self) noexcept nogil


cdef short to_fixed(float x) noexcept nogil
cdef void all_to_fixed(const float* source, short* target, int count) noexcept nogil
cdef int dot_product(const short* a, const short* b, int count) noexcept nogil

# Private to network.py.
cdef void run_layer(Layer* layer, int first_column, int columns) noexcept nogil
cdef void rectify(const short* outputs, Layer* layer) noexcept nogil
cdef int list_gradient_groups(Layer* layer, Py_ssize_t* groups) noexcept nogil
cdef void backpropagate_layer(Layer* layer, short* input_gradient) noexcept nogil
cdef void update_layer(Layer* layer, float rate_scale, unsigned int dither) noexcept nogil
