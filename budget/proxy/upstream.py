"""The one server that requests are forwarded to, and reading its responses."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from budget.conversation.parts import Json
from budget.errors import ConfigError
from budget.models import hosts
from budget.proxy.callers import MOST_BODY_BYTES, Caller, Headers

_CONNECT_SECONDS = 15
_VERSION = b"/v1"


class UpstreamError(Exception):
    """A response with an error's status, which has been read."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(response.text)
        self.response = response
        self.status_code = response.status_code


class Event(dict[str, Json]):
    """The fields of one event of a stream, or of a whole response. It has none if it is no JSON object."""

    def __init__(self, name: str, data: str, value: Json) -> None:
        super().__init__(value if isinstance(value, dict) else {})
        self.name = name
        self.data = data


class Upstream:
    """`given` is a URL, or the name of a host."""

    def __init__(self, given: str) -> None:
        self.url = _url_of(given)
        self._client = httpx2.AsyncClient(
            follow_redirects=False,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),  # the agent decides how long it waits
            limits=httpx2.Limits(max_connections=None),
            trust_env=self.url.scheme == "https",  # a company's proxy then sees nothing but a tunnel
        )

    def path_for(self, caller: Caller) -> bytes:
        """People end the upstream, the agent's base URL or both in /v1."""
        base = self.url.raw_path.rstrip(b"/")
        if caller.raw_path.startswith(_VERSION + b"/"):
            base = base.removesuffix(_VERSION)
        return base + caller.raw_path

    async def send(self, caller: Caller, headers: Headers, body: bytes) -> httpx2.Response:
        """Its body has yet to be read, and it must be closed."""
        target = self.path_for(caller) + (b"?" + caller.query if caller.query else b"")
        request = httpx2.Request(
            caller.method,
            self.url.copy_with(raw_path=target),
            headers=headers,
            content=body,
            extensions={"timeout": self._client.timeout.as_dict()},
        )
        return await self._client.send(request, stream=True)


def is_event_stream(response: httpx2.Response) -> bool:
    return str(response.headers.get("content-type", "")).startswith("text/event-stream")


async def events_in(response: httpx2.Response) -> AsyncIterator[Event]:
    if is_event_stream(response):
        async for event in httpx2.EventSource(response, MOST_BODY_BYTES):
            yield Event(event.event, event.data, _parsed(event.data))
        return
    await response.aread()
    whole = _parsed(response.text)
    for value in whole if isinstance(whole, list) else [whole]:  # Gemini may stream one list
        yield Event("message", response.text if value is whole else json.dumps(value), value)


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _url_of(given: str) -> httpx2.URL:
    host = hosts.find(given)
    if host.name == "bedrock":
        raise ConfigError("Bedrock is not served, since its requests are signed for its own host")
    if "://" not in given and (not host.url or "." in given or ":" in given):
        names = ", ".join(name for name, known in hosts.known().items() if known.url)
        raise ConfigError(
            f"the upstream must be a URL that begins with http:// or https://, or one of {names}"
        )
    try:
        url = httpx2.URL(given if "://" in given else host.url)
    except httpx2.InvalidURL as error:
        raise ConfigError(f"the upstream is no valid URL: {error}") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError("the upstream's URL must begin with http:// or https://, and name a host")
    if url.userinfo or url.query:
        raise ConfigError("the upstream's URL may have no password and no query: the proxy holds no key")
    return url
