"""FFB6D (He et al., CVPR 2021): 6D object poses from RGB-D frames. Lengths are millimetres, as in BOP data sets."""
