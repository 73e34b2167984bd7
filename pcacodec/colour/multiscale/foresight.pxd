from pcacodec.colour.multiscale.predictor cimport Predictor
from pcacodec.colour.multiscale.tree cimport Tree


cdef void credit(Predictor predictor, Tree tree, int index, float* needs, double* changes) noexcept nogil
