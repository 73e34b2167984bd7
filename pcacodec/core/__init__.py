"""What geometry and colour coding share: the Morton tree, integer networks, range coding and weights."""
