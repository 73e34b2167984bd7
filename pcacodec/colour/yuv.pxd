cimport pcacodec.core.vector  # its header stops the compiler from fusing floats
