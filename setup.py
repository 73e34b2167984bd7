"""Compiles the kernels: the modules whose first line is a Cython directive."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Streams depend on these: integers wrap, and a multiply is never fused with an add.
FLAGS = (
    ["/O2", "/fp:precise"]
    if sys.platform == "win32"
    else ["-O3", "-g0", "-fwrapv", "-ffp-contract=off", "-fno-math-errno"]
)
DIRECTIVES = {"boundscheck": False, "wraparound": False, "cdivision": True, "initializedcheck": False}

kernels = [
    Extension(".".join(path.with_suffix("").parts), [path.as_posix()], extra_compile_args=FLAGS)
    for path in sorted(Path("pcacodec").rglob("*.py"))
    if path.read_bytes().startswith(b"# cython:")
]

setup(
    packages=[*find_packages(include=["pcacodec*"]), "pcacodec.models"],
    package_dir={"pcacodec.models": "models"},
    package_data={"pcacodec": ["py.typed"], "pcacodec.models": ["*.safetensors", "README.md"]},
    include_package_data=False,
    ext_modules=cythonize(kernels, build_dir="build", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
