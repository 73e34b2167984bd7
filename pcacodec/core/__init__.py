"""What geometry and colour coding share: Morton keys, integer networks, entropy coding and weights."""

from pcacodec.core.cpu import build_folder

__path__.insert(0, build_folder(__file__))
