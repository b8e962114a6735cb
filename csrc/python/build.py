"""Describes the extension module to cffi. setup.py runs this from the project's root."""

import sys
from pathlib import Path

from cffi import FFI

ENGINE = Path("csrc")
FLAGS = ["/std:c11"] if sys.platform == "win32" else ["-std=c11", "-O3", "-fvisibility=hidden", "-g0"]

header = (ENGINE / "budget.h").read_text(encoding="utf-8")
ffi = FFI()
ffi.cdef(header.partition("// --- declarations ---")[2].rpartition("#endif")[0])
ffi.cdef("""
    budget_status bind_fast_calls(budget_counter *counter, uintptr_t list);
    extern "Python" int64_t measure_in_python(void *context, const uint8_t *text, size_t size);
""")
ffi.set_source(
    "budget.counting._engine",
    '#include "python/fast_calls.h"',
    sources=sorted(path.as_posix() for path in ENGINE.glob("*.c")),
    depends=sorted(path.as_posix() for path in ENGINE.rglob("*.h")),
    include_dirs=[ENGINE.as_posix()],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=FLAGS,
    py_limited_api=True,
)
