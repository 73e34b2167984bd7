"""Colour coding. `coder.py` is the way in, and `registry.py` lists the lossy models."""

from pcacodec.colour.registry import DEFAULT_MODEL, DEFAULT_PRESET, MODELS, PRESETS, REGISTRY, ColourModel, load_model

__all__ = ["DEFAULT_MODEL", "DEFAULT_PRESET", "MODELS", "PRESETS", "REGISTRY", "ColourModel", "load_model"]
