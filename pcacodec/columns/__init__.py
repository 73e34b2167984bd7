"""Exact coding of columns of numbers: other properties, point order, and what positions keep beside the octree."""
