"""Refusing an SDK whose calls `wrap` would not see. It hooks private members, which a release may rename."""

from __future__ import annotations

import re
import sys
from operator import attrgetter

from budget.errors import ConfigError

# By module: the package, and the oldest release that `.ci/oldest` tests.
OLDEST = {
    "openai": ("openai", (2, 0)),
    "anthropic": ("anthropic", (0, 70)),
    "google.genai": ("google-genai", (1, 50)),
    "botocore": ("boto3", (1, 38)),
}


def check_release(module: str) -> None:
    package, oldest = OLDEST[module]
    installed = str(getattr(sys.modules[module], "__version__", ""))
    if (found := re.match(r"(\d+)\.(\d+)", installed)) and tuple(map(int, found.groups())) < oldest:
        raise ConfigError(f"wrap needs {package} {oldest[0]}.{oldest[1]} or later, and this is {installed}")


def require(holder: object, *members: str) -> None:
    for member in members:
        try:
            attrgetter(member)(holder)
        except AttributeError as error:
            raise unhooked(holder, f"it has no `{member}`") from error


def unhooked(holder: object, cause: str) -> ConfigError:
    kind = type(holder)
    return ConfigError(
        f"wrap cannot guard this release of {kind.__module__}.{kind.__name__}, since {cause}. "
        "Upgrade token-budget, or use an earlier release of the SDK, or budget proxy"
    )
