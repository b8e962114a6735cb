"""Neutral parts to billed tokens, as each model family frames them; and the limits of known models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from budget.billing.claude import Claude
from budget.billing.family import Cost, Family, ToolsCost
from budget.billing.gemini import Gemini
from budget.billing.generic import Generic
from budget.billing.models import Model, identify
from budget.billing.openai import OpenAI
from budget.billing.rulebook import rules_for

if TYPE_CHECKING:
    from budget.counting import Counter

__all__ = ["Cost", "Family", "Model", "ToolsCost", "family", "identify"]

_FAMILIES: dict[str, type[OpenAI | Claude | Gemini | Generic]] = {
    "openai": OpenAI,
    "claude": Claude,
    "gemini": Gemini,
    "generic": Generic,
}


def family(model: Model, counter: Counter, api: str) -> Family:
    """The billing rules of `model`, when it is reached through the format `api`."""
    framed = _FAMILIES[model.family](rules_for(model.family, model.name, api), counter)
    if model.template is None:
        return framed
    from budget.billing.templated import Templated

    return Templated(model.template, framed)
