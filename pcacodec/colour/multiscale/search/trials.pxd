from pcacodec.colour.multiscale.search.quantiser cimport LossyEncoder
from pcacodec.colour.multiscale.tree cimport ColourTree


cdef class TrialEncoder(LossyEncoder):
    # Each point's move less that of the point before it, so that moving a node's points takes two additions.
    cdef double[:, ::1] move_steps

    cdef void predict_split(self, ColourTree tree, int n) noexcept nogil
    cdef void backpropagate_to_colours(self, ColourTree tree, int n, int c, float gradient) noexcept nogil


# Private to trials.py.
cdef void move_points(double* move_steps, Py_ssize_t start, Py_ssize_t end, double total) noexcept nogil
