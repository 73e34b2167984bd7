"""Data synthesis and the trainers that make the shipped weights."""

from pcacodec.core.cpu import build_folder

__path__.insert(0, build_folder(__file__))
