"""Starts `budget proxy` as its user does."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

COMMAND = [sys.executable, "-m", "budget", "proxy"]


@contextmanager
def proxy(upstream, *flags):
    """It has `origin` and `url`, as a `Loopback` has, and the `lines` that it has printed."""
    command = [*COMMAND, "--upstream", upstream, "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        origin = process.stdout.readline().split()[0]
        lines = []
        reader = threading.Thread(target=lines.extend, args=[process.stdout])
        reader.start()
        try:
            assert origin.startswith("http://127.0.0.1:")
            yield SimpleNamespace(origin=origin, url=f"{origin}/v1", lines=lines, pid=process.pid)
        finally:
            process.terminate()
            reader.join()
