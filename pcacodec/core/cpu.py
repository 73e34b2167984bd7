# cython: language_level=3
"""Chooses which build of the vector kernels runs. All builds give the same results.

setup.py puts each build of a package's vector kernels in a folder of that build's name, and the package's `__init__`
adds the chosen folder to its import path.
"""

import os

from cython.cimports.pcacodec.core.vector import CPU_HAS_AVX2, CPU_HAS_AVX512, CPU_HAS_NEON, CPU_HAS_SSSE3

from pcacodec.errors import OptionError, PcacodecError

# The fastest first.
_RUNS_HERE = {
    "avx512": CPU_HAS_AVX512,
    "avx2": CPU_HAS_AVX2,
    "ssse3": CPU_HAS_SSSE3,
    "neon": CPU_HAS_NEON,
    "plain": True,
}
SUPPORTED = tuple(build for build, runs in _RUNS_HERE.items() if runs)
BUILD = os.environ.get("PCACODEC_SIMD") or SUPPORTED[0]
if BUILD not in SUPPORTED:
    raise OptionError(f"PCACODEC_SIMD is {BUILD!r}, but the builds that this CPU runs are {', '.join(SUPPORTED)}")


def build_folder(package_file: str) -> str:
    """The folder of the chosen build, for the package whose `__init__` is `package_file`."""
    folder = os.path.join(os.path.dirname(package_file), BUILD)
    if not os.path.isdir(folder):
        raise PcacodecError(f"the {BUILD} build of the kernels is missing from {folder}: install pcacodec again")
    return folder
