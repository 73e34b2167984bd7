"""A learned point cloud colour codec."""

__version__ = "0.1.0"
