"""The time that the proxy adds to a request, and its memory with many streams open. It needs Linux.

    python benchmarks/proxy.py [--litellm PROGRAM]

The provider is a server on loopback that answers at once. PROGRAM is the `litellm` of `litellm[proxy]`.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import httpx2

import budget

PATH = "/v1/chat/completions"
MODEL = "gpt-4.1"
TURNS = 25
STREAMS = 200
EVENTS = 500
ROUNDS = 4
HEAD = {"id": "a", "created": 1, "model": MODEL}
USAGE = {"prompt_tokens": 0, "completion_tokens": 1, "total_tokens": 1}


class Provider(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    all_open = threading.Barrier(STREAMS)

    def do_POST(self):
        is_stream = b'"stream"' in self.rfile.read(int(self.headers["content-length"]))[:200]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        if not is_stream:
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "Fine."},
            }
            self.wfile.write(json.dumps(HEAD | {"choices": [choice], "usage": USAGE}).encode())
            return
        self.all_open.wait()
        chunk = HEAD | {
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": {"content": "a "}}],
        }
        for _ in range(EVENTS):
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


def growing_bodies(tokens):
    """The last requests of a run that reads this library's source until it has that many tokens."""
    files = sorted(Path(budget.__file__).parent.rglob("*.py"))
    source = "".join(file.read_text() for file in files) * 2
    page = min(3_500, tokens // 10)
    messages = [{"role": "user", "content": "Read on."}]
    ledger = budget.Ledger(MODEL)
    while ledger.measure(messages).total < tokens:
        number = len(messages) // 2
        call = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": "read", "arguments": f"{number}"},
        }
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": source[number * page :][:page]}
        )
    ends = range(len(messages) - 2 * (TURNS - 1), len(messages) + 1, 2)
    return [json.dumps({"model": MODEL, "messages": messages[:end]}) for end in ends]


@contextmanager
def started(command):
    """Gives its URL and its process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--port", str(port)], env=os.environ | offline, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.terminate()


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1_000 * (time.perf_counter() - start)


def show_latencies(provider, proxies):
    client = httpx2.Client(
        headers={"content-type": "application/json", "authorization": "Bearer sk-dummy"}, timeout=60
    )

    def post(url, body):
        client.post(url + PATH, content=body).raise_for_status()

    for tokens in (10_000, 400_000):
        bodies = growing_bodies(tokens)
        parsing = median(milliseconds(json.loads, each) for each in bodies)
        print(f"{tokens:,} tokens: json.loads takes {parsing:.2f} ms")
        for name, url in proxies.items():
            added = [milliseconds(post, url, body) - milliseconds(post, provider, body) for body in bodies]
            print(f"  {name} adds {median(added):.1f} ms")


async def open_streams(url):
    async def read(number):
        body = {"stream": True, "model": MODEL, "messages": [{"role": "user", "content": f"Hello {number}."}]}
        reply = await client.post(url + PATH, json=body, headers={"x-session-id": str(number)})
        assert reply.text.count("data: ") == EVENTS

    async with httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None), timeout=120) as client:
        await asyncio.gather(*map(read, range(STREAMS)))


def megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1_024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", metavar="PROGRAM")
    litellm = parser.parse_args().litellm
    ThreadingHTTPServer.request_queue_size = STREAMS
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider = f"http://127.0.0.1:{server.server_port}"
    ours = [sys.executable, "-m", "budget", "proxy", "--upstream", provider]
    commands = {"budget proxy": ours, "budget proxy --manage": [*ours, "--manage"]}
    with ExitStack() as stack:
        if litellm:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
            route = {"model": f"openai/{MODEL}", "api_base": f"{provider}/v1", "api_key": "dummy"}
            models = [{"model_name": MODEL, "litellm_params": route}]
            config.write_text(
                json.dumps({"model_list": models, "general_settings": {"master_key": "sk-dummy"}})
            )
            commands["litellm"] = [litellm, "--config", config, "--host", "127.0.0.1"]
        show_latencies(
            provider, {name: stack.enter_context(started(each))[0] for name, each in commands.items()}
        )
    with started(ours) as (url, process):
        for number in range(1, ROUNDS + 1):
            seconds = milliseconds(asyncio.run, open_streams(url)) / 1_000
            print(f"{STREAMS} streams, round {number}: {seconds:.1f} s, {megabytes(process)} MB")


if __name__ == "__main__":
    main()
