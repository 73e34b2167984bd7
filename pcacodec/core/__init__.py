"""What geometry and colour coding share: the Morton tree, integer networks, range coding and weights."""

from pcacodec.core.cpu import prefer_wide_kernels

prefer_wide_kernels(__path__)
