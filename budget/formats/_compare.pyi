from typing import Any

def matches(mirror: Any, value: object, /) -> bool:
    """Whether `value` is still what the mirror was made from."""

def common_prefix(mirrors: list[Any], traces: list[bytes], items: list[Any], /) -> int:
    """How many leading items match their mirrors.

    `traces` is a cache that this fills. It holds addresses, so it must lose an entry when `mirrors` does,
    and must not outlive the process.
    """
