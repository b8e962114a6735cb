"""What pyproject.toml cannot say: build the C extensions, as one wheel for every Python from 3.11 on."""

import sys
from glob import glob

from setuptools import Extension, setup

STAGES = ["text", "split", "table", "tokenizers", "tokenizers/bpe", "kernels"]
FLAGS = ["/std:c11"] if sys.platform == "win32" else ["-std=c11", "-O3", "-fvisibility=hidden", "-g0"]
DIRECT_CALLS = ["-fno-plt"] if sys.platform == "linux" else []  # comparing is mostly calls into Python

engine = Extension(
    "budget.counting._engine",
    sources=[
        "csrc/python/engine.c",
        *sorted(c for stage in [".", *STAGES] for c in glob(f"csrc/{stage}/*.c")),
    ],
    depends=sorted(glob("csrc/**/*.h", recursive=True)),
    include_dirs=["csrc", "csrc/include"],
    extra_compile_args=FLAGS,
    py_limited_api=True,
)
compare = Extension(
    "budget.formats._compare",
    sources=["csrc/python/compare.c"],
    depends=["csrc/python/containers.h", "csrc/include/platform.h"],
    include_dirs=["csrc", "csrc/include"],
    extra_compile_args=FLAGS + DIRECT_CALLS,
    py_limited_api=True,
)

setup(ext_modules=[engine, compare], options={"bdist_wheel": {"py_limited_api": "cp311"}})
