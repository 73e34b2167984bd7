cdef enum:
    SLOTS = 27  # the 3 x 3 x 3 nodes around a node: see neighbours.py
    OWN_SLOT = 13
