# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""The encoder's search: a coarse colour is also what finer splits are predicted from, so it pays to aim it off.

One pass notes how each node should move to improve the predictions that read it; the next pass codes colours so moved.
"""

import cython
from cython.cimports.pcacodec.colour.multiscale.predictor import Predictor
from cython.cimports.pcacodec.colour.multiscale.tree import Extent, Tree
from cython.cimports.pcacodec.core.network import OUT_ONE


def credit(
    predictor: Predictor, tree: Tree, index: cython.int, needs: cython.p_float, changes: cython.p_double
) -> cython.void:
    """Sends the rise that a split's prediction `needs` back through the kernels, to the nodes that it was made from.

    `changes` has three values a point; their running sums are the moves.
    """
    own: cython.pointer(Extent) = tree.extents + index
    k: cython.int
    c: cython.int
    for c in range(3):
        kernel: cython.p_short = predictor.out + predictor.heads + 2 * predictor.reach * (c > 0)
        need: cython.double = needs[c] / (8 * OUT_ONE)
        total: cython.double = 0
        for k in range(predictor.survey.count):
            node: cython.int = predictor.survey.nodes[k]
            slot: cython.int = predictor.survey.slots[k]
            other: cython.pointer(Extent) = tree.extents + node
            move(changes + c, other.start, other[1].start, need * kernel[slot])
            total += need * kernel[slot]
            if tree.nodes[node].known:
                move(changes + c, other.start, other.middle, -need * kernel[predictor.reach + slot])
                move(changes + c, other.middle, other[1].start, need * kernel[predictor.reach + slot])
        move(changes + c, own.start, own[1].start, -total)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move(
    changes: cython.p_double, start: cython.Py_ssize_t, end: cython.Py_ssize_t, total: cython.double
) -> cython.void:
    changes[3 * start] += total / (end - start)
    changes[3 * end] -= total / (end - start)
