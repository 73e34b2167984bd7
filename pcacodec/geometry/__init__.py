"""Position coding. `placing.py` puts a tile on a grid, and `coder.py` codes it in one of the modes."""
