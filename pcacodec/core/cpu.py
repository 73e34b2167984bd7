"""Picks, for this CPU, among the builds of a package's kernels. All builds give the same results."""

import os

import numpy as np

# Each build's folder, and numpy's names for the CPU feature that it needs. Later ones are faster.
WIDER_BUILDS = {"avx2": {"AVX2", "X86_V3"}, "avx512": {"AVX512_SKX", "X86_V4"}}


def prefer_wide_kernels(package_path: list[str]) -> None:
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*simd.get("baseline", ()), *simd.get("found", ())}
    folder = package_path[-1]
    for build, names in WIDER_BUILDS.items():
        if names & features:
            package_path.insert(0, os.path.join(folder, build))
