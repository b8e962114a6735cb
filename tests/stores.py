"""Stores for the tests: Valkey servers on loopback, and one that a user might write."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import redis

_SLOTS = 16_384


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def valkey_server(folder, *options, port=None):
    """Gives its URL and its process."""
    if not (program := os.environ.get("BUDGET_TEST_VALKEY") or shutil.which("valkey-server")):
        pytest.skip("no valkey-server: see .ci/valkey")
    port = port or free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept connections" in line for line in process.stdout)
            yield f"redis://127.0.0.1:{port}", process
        finally:
            process.kill()


@contextmanager
def valkey_cluster(folder):
    """Two nodes that share the slots. Gives the URL of the first."""
    with ExitStack() as stack:
        urls, nodes, bus_ports = [], [], [free_port(), free_port()]
        for number, bus_port in enumerate(bus_ports):
            options = ("--cluster-enabled", "yes", "--cluster-config-file", f"node{number}.conf")
            url, _ = stack.enter_context(valkey_server(folder, *options, "--cluster-port", str(bus_port)))
            urls.append(url)
            nodes.append(redis.Redis.from_url(url))
            half = _SLOTS // 2
            nodes[-1].execute_command("CLUSTER", "ADDSLOTSRANGE", number * half, (number + 1) * half - 1)
        nodes[0].execute_command("CLUSTER", "MEET", "127.0.0.1", urls[1].rpartition(":")[2], bus_ports[1])
        while not all("cluster_state:ok" in str(node.execute_command("CLUSTER", "INFO")) for node in nodes):
            time.sleep(0.05)
        yield urls[0]


class Own(dict):
    """A user's store."""

    def get(self, keys):
        return [dict.get(self, key) for key in keys]

    def put(self, key, value, seconds):
        self[key] = value

    def add(self, key, value, seconds):
        return self.setdefault(key, value) is value
