# Nothing is declared here. The import includes vector.h, which stops the compiler from fusing a multiply with an add.
cimport pcacodec.core.vector
