"""Compiles the kernels: the modules whose first line is a Cython directive.

CC chooses the compiler, which may be a cross compiler, and CFLAGS adds flags such as a sanitizer's.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {"boundscheck": False, "wraparound": False, "cdivision": True, "initializedcheck": False}
HEADER = "pcacodec/core/vector.h"
# Cython's support code for memoryviews goes in one module. A copy in each kernel would triple the time of a build.
SHARED_MODULE = "pcacodec._cython_shared"

# These kernels are compiled once for each build that the target has. pcacodec/core/cpu.py picks one at import.
VECTOR_KERNELS = {
    "pcacodec.core.network",
    "pcacodec.colour.multiscale.inputs",
    "pcacodec.colour.multiscale.predictor",
    "pcacodec.training.replay",
}

if sys.platform == "win32":
    FLAGS = ["/fp:precise"]
    X86_BUILDS = {"ssse3": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    # Streams depend on a multiply never being fused with an add. The other two let float loops be vectorised.
    FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    X86_BUILDS = {"ssse3": ["-mssse3"], "avx2": ["-mavx2"], "avx512": ["-mavx512bw", "-mavx512vl", "-mavx512dq"]}
    if "CFLAGS" not in os.environ:
        FLAGS.append("-g0")


def target_platform() -> str:
    """A name that holds the architecture of the machine that the kernels will run on."""
    if sys.platform in ("win32", "darwin"):
        return sysconfig.get_platform()
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    return subprocess.check_output([*compiler, "-dumpmachine"], text=True)


def target_builds() -> dict[str, list[str]]:
    """The target's builds, each with its compiler flags."""
    target = target_platform()
    if "universal2" in target:  # macOS compiles each file for both architectures
        x86 = {name: [word for flag in flags for word in ("-Xarch_x86_64", flag)] for name, flags in X86_BUILDS.items()}
        return {"plain": [], "neon": [], **x86}
    if "x86_64" in target or "amd64" in target:
        return {"plain": [], **X86_BUILDS}
    if "aarch64" in target or "arm64" in target:
        return {"plain": [], "neon": []}
    return {"plain": []}


def extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(name, [source], include_dirs=["."], depends=[HEADER], extra_compile_args=FLAGS + flags)


def extensions() -> list[Extension]:
    sources = [path for path in sorted(Path("pcacodec").rglob("*.py")) if path.read_bytes().startswith(b"# cython:")]
    kernels = cythonize(
        [extension(".".join(path.with_suffix("").parts), path.as_posix(), []) for path in sources]
        + [extension(SHARED_MODULE, SHARED_MODULE.replace(".", "/") + ".c", [])],
        build_dir="build",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_MODULE,
    )
    result = [kernel for kernel in kernels if kernel.name not in VECTOR_KERNELS]
    for build, flags in target_builds().items():
        for kernel in kernels:
            if kernel.name in VECTOR_KERNELS:
                package, _, module = kernel.name.rpartition(".")
                name = f"{package}.{build}.{module}"
                result.append(extension(name, kernel.sources[0], [f"-DVECTOR_{build.upper()}", *flags]))
                Path(*package.split("."), build).mkdir(exist_ok=True)  # an editable install builds in place
    return result


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        # Builds of one source run side by side, so each needs its own object file.
        source = Path(ext.sources[0])
        copy = source.with_name(f"{ext.name}.c")
        self.copy_file(str(source), str(copy))
        ext.sources = [str(copy)]
        super().build_extension(ext)


setup(
    packages=[*find_packages(include=["pcacodec*"]), "pcacodec.models"],
    package_dir={"pcacodec.models": "models"},
    package_data={
        "pcacodec": ["py.typed"],
        "pcacodec.evaluation": ["results/*.csv"],
        "pcacodec.models": ["*.safetensors", "README.md"],
    },
    include_package_data=False,
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildKernels},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
