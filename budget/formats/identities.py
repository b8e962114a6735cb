"""Who a request says that it is from: the credentials in its headers, and its end user."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from budget.formats.blocks import editable

# Gateways name their own, such as `x-portkey-virtual-key` and `helicone-auth`.
_CREDENTIAL_NAME = re.compile(r"auth|key|token|secret|organization|project|account|workspace", re.IGNORECASE)
_CHANGES_EACH_TIME = re.compile(r"idempotency|cache|websocket|security-token", re.IGNORECASE)
_USER_KEYS = ("user", "safety_identifier")
_USER_HOLDERS = ("metadata", "requestMetadata", "request_metadata", "labels")
_JWT = re.compile(r"eyJ[\w-]+\.([\w-]+)\.[\w-]+")


def credentials_in(headers: Mapping[str, Any]) -> list[str]:
    """Of a request's headers, or of its query."""
    found = []
    for name, value in headers.items():
        if isinstance(value, str) and _CREDENTIAL_NAME.search(name) and not _CHANGES_EACH_TIME.search(name):
            found.append(lasting_part(value.removeprefix("Bearer ")))
    return found


def lasting_part(credential: str) -> str:
    """A signed token is renewed every hour or so, but goes on naming the same subject."""
    token = _JWT.fullmatch(credential)
    if token is None:
        return credential
    try:
        claims = json.loads(base64.urlsafe_b64decode(token[1] + "=="))
        return f"{claims['iss']} {claims['sub']}"
    except (ValueError, TypeError, KeyError):
        return credential


def end_users_in(settings: object) -> list[str]:
    """Every name that a request's settings give to its end user."""
    fields = editable(settings)
    names = [fields.get(key) for key in _USER_KEYS]
    names += [editable(fields.get(key)).get("user_id") for key in _USER_HOLDERS]
    found = [str(name) for name in names if name]
    for key in ("extra_body", "config"):
        if key in fields:
            found += end_users_in(fields[key])
    return found
