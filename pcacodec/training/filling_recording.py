# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""The filling network as training runs it. It knows the true voxels, and records them."""

from collections.abc import Mapping

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.core.bits import chance
from cython.cimports.pcacodec.core.network import TO_LOGIT
from cython.cimports.pcacodec.geometry.filling.scorer import Scorer
from cython.cimports.pcacodec.training.replay import make_recorder


@cython.cclass
class RecordingScorer(Scorer):
    def __init__(self, tensors: Mapping, side: int) -> None:
        Scorer.__init__(self, tensors, side)
        self.recorder = make_recorder(self, self.truth, (self.voxels + 3) // 4 * 4)  # what follows it stays aligned

    def record(
        self, bundles: cython.ushort[:, :, ::1], blocks: cython.longlong[::1], truth: cython.uchar[:, ::1]
    ) -> None:
        for n in range(blocks.shape[0]):
            self.list_window(cython.address(bundles[0, 0, 0]), blocks[n])
            memcpy(self.truth, cython.address(truth[n, 0]), self.voxels)
            self.recorder.record(self, 1)

    def differentiate(self) -> cython.void:
        """The loss is the cross-entropy, so a logit's gradient is its voxel's presence less its probability."""
        for voxel in range(self.voxels):
            miss: cython.int = 65536 * self.truth[voxel] - chance(self.outputs[voxel] >> TO_LOGIT)
            self.gradient[voxel] = (miss + 8) >> 4  # in 1 / ONE
