"""What pyproject.toml cannot say: build the C engine, as one wheel for every Python from 3.11 on."""

from setuptools import setup

setup(cffi_modules=["csrc/python/build.py:ffi"], options={"bdist_wheel": {"py_limited_api": "cp311"}})
