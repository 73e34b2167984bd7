"""The default colour model: a closed-loop RAHT whose predictions and probabilities come from a small network.

docs/format/colour.md specifies it. The modules, from the outside in:

    models        what the pipeline calls
    frame         in a sequence: whether a tile is predicted, its motion, and what it leaves for the next
    payload       the order of a tile's payload: root, levels, post-filter
    lossy         codes a level's splits to a step
    lossless      codes them exactly
    post_filter   smooths the decoded colours
    predictor     predicts a split from the network's outputs
    inputs        what the network sees
    reference     what it also sees of the frame before
    tree          the nodes and their neighbours

All of those are fixed by the format. `search` holds the encoder's choices, which may change at any time.
"""

from pcacodec.core.cpu import build_folder

__path__.insert(0, build_folder(__file__))

from pcacodec.colour.multiscale.models import Lossless, Multiscale  # noqa: E402

__all__ = ["Lossless", "Multiscale"]
