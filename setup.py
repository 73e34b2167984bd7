"""Compiles the kernels: the modules whose first line is a Cython directive."""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# Streams depend on these: integers wrap, and a multiply is never fused with an add.
FLAGS = ["-O3", "-g0", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
DIRECTIVES = {"boundscheck": False, "wraparound": False, "cdivision": True, "initializedcheck": False}
# The kernels that gain from wider vectors are built again for them, and pcacodec/core/cpu.py picks a build.
WIDE_KERNELS = {"network", "predictor", "smoothing"}
WIDER_BUILDS = {"avx2": ["-mavx2"], "avx512": ["-mavx512bw", "-mavx512vl", "-mavx512dq"]}


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        # Builds of one source run side by side, so each needs its own object file.
        source = Path(ext.sources[0])
        copy = source.with_name(f"{ext.name}.c")
        self.copy_file(str(source), str(copy))
        ext.sources = [str(copy)]
        super().build_extension(ext)


def extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(name, [source], extra_compile_args=["/fp:precise"] if sys.platform == "win32" else FLAGS + flags)


sources = [path for path in sorted(Path("pcacodec").rglob("*.py")) if path.read_bytes().startswith(b"# cython:")]
kernels = cythonize(
    [extension(".".join(path.with_suffix("").parts), path.as_posix(), []) for path in sources],
    build_dir="build",
    compiler_directives=DIRECTIVES,
)
if sys.platform == "linux" and platform.machine() == "x86_64":
    for kernel in kernels.copy():
        package, _, name = kernel.name.rpartition(".")
        for build, flags in WIDER_BUILDS.items() if name in WIDE_KERNELS else ():
            kernels.append(extension(f"{package}.{build}.{name}", kernel.sources[0], flags))
            Path(*package.split("."), build).mkdir(exist_ok=True)  # an editable install builds in place

setup(
    packages=[*find_packages(include=["pcacodec*"]), "pcacodec.models"],
    package_dir={"pcacodec.models": "models"},
    package_data={
        "pcacodec": ["py.typed"],
        "pcacodec.evaluation": ["results/*.csv"],
        "pcacodec.models": ["*.safetensors", "README.md"],
    },
    include_package_data=False,
    ext_modules=kernels,
    cmdclass={"build_ext": BuildKernels},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
