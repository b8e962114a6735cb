"""The extension module that cffi builds. csrc/budget.h declares what `lib` holds."""

from typing import Any

ffi: Any
lib: Any
