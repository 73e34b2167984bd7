"""Lossy geometry for surfaces: coarse cells are coded exactly, and a network fills them with voxels.

The encoder chooses the cells (`cells.py`). Both sides list the blocks between them (`blocks.py`), score their voxels
(`scorer.py`) and rank them (`ranking.py`). `geometry/filled_mode.py` puts these together, and docs/format/filling.md
specifies it.
"""
