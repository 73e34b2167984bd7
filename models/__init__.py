"""The shipped weights, installed as `pcacodec.models`."""
