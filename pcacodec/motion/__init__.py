"""Motion between the frames of a sequence. docs/format/motion.md specifies it. The modules, from the outside in:

    history       what a coder keeps from one frame for the next
    learning      among that, what its network has learnt
    compensation  moves the colours of the frame before
    tracking      finds the motion from geometry alone, so that a decoder can do it too
    correction    codes what geometry cannot show: how a surface slides along itself
    pyramid       a frame at every height of its octree, and its colours between the cells
    matching      tracking's kernels
    sampling      the pyramid's kernels
    field         a motion vector for every position
    voxels        looks up occupied cells

All of those are fixed by the format. `search` holds the encoder's choices, which may change at any time.
"""
