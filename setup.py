"""What pyproject.toml cannot say: build the C extensions, as one wheel for every Python from 3.11 on."""

from setuptools import Extension, setup

setup(
    cffi_modules=["csrc/python/build.py:ffi"],
    ext_modules=[Extension("budget.formats._compare", ["csrc/python/compare.c"], py_limited_api=True)],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
