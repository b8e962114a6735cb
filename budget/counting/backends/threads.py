"""Threads for work that lasts milliseconds. None is kept, since a pool would not survive a fork."""

from __future__ import annotations

import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def run_together(work: Callable[[int], None], threads: int) -> None:
    """Call `work(n)` on each of `threads` threads, of which the caller's is number 0, and wait for all."""
    running = []  # a lock for each thread, held until it ends
    errors: list[BaseException] = []

    def run(number: int, lock: _thread.LockType) -> None:
        try:
            work(number)
        except BaseException as error:  # noqa: BLE001 - raised again in the caller
            errors.append(error)
        finally:
            lock.release()

    try:
        for number in range(1, threads):
            lock = _thread.allocate_lock()
            lock.acquire()
            _thread.start_new_thread(run, (number, lock))  # `Thread.start` would wait for it to be running
            running.append(lock)
        work(0)
    finally:
        for lock in running:
            lock.acquire()
    if errors:
        raise errors[0]
