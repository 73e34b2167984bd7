"""The encoder's side of `visual`: new points that look like the cloud's own, and take fewer bytes.

`spacing.py` and `own_grid.py` measure the cloud, and `resolution.py` chooses a grid for a rate. `resampling.py` then
makes each tile's new points, to which `matching.py` carries the colours and the other properties.
"""
