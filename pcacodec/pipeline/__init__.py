"""A cloud's way to a stream and back: survey, tiles, the coders, and the order of the points."""
