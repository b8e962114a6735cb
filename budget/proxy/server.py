"""Listening on loopback."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable

import uvicorn

from budget.errors import ConfigError
from budget.proxy.app import Proxy, ProxySettings

_LOOPBACK = "127.0.0.1"
_BACKLOG = 2_048
_IDLE_SECONDS = 600  # longer than clients keep a connection, so none is closed under a request
_SHUTDOWN_SECONDS = 2


def serve(settings: ProxySettings, port: int, say: Callable[[str], object]) -> None:
    """Until it is interrupted. Port 0 takes a free one."""
    proxy = Proxy(settings, say)
    try:
        listener = socket.create_server((_LOOPBACK, port), backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise ConfigError(f"cannot listen on port {port}: {cause}. Choose another with --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    say(f"http://{_LOOPBACK}:{listener.getsockname()[1]} forwards to {proxy.upstream.url}")
    config = uvicorn.Config(
        proxy,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="critical",
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])
