"""What is remembered between requests is bounded, and goes only to the history that it came from."""

import budget
from budget.integrations import _memory
from budget.integrations._memory import IdleGuards, Recent, Trail


def trail(*texts):
    return Trail([{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)])


def new_guard():
    return budget.Guard(budget.Ledger("gpt-4o"))


def test_the_values_unused_for_longest_are_forgotten(monkeypatch):
    monkeypatch.setattr(_memory, "MOST_CHARACTERS", 35_000)
    recent = Recent()
    for mark in range(10):
        recent.put(mark, "x" * 10_000)
        recent.put(mark, "y" * 10_000)
        recent.get(0)
    assert [mark for mark in range(10) if recent.get(mark)] == [0, 8, 9]


def test_only_so_many_guards_wait(monkeypatch):
    monkeypatch.setattr(_memory, "MOST_GUARDS", 2)
    idle = IdleGuards()
    for opening in "abc":
        idle.leave(new_guard(), trail(opening), is_answered=True)
    assert [opening for opening in "abc" if idle.take("gpt-4o", trail(opening, "yes", "more"))] == ["b", "c"]


def test_a_guard_goes_once_to_a_history_that_continues_its_own():
    idle, guard = IdleGuards(), new_guard()
    idle.leave(guard, trail("hi", "hello", "why?"), is_answered=True)
    assert idle.take("gpt-4o", trail("hi", "hello", "why?")) is None
    assert idle.take("gpt-4o", trail("hi", "good day", "why?", "so", "oh")) is None
    continued = trail("hi", "hello", "why?", "so", "oh")
    assert idle.take("gpt-4.1", continued) is None
    assert idle.take("gpt-4o", continued) is guard
    assert idle.take("gpt-4o", continued) is None


def test_a_mark_follows_the_content_but_not_the_system_prompt():
    def anchor(system, url):
        picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
        return Trail([{"role": "system", "content": system}, picture, {"role": "assistant"}]).anchor

    assert anchor("Monday", "a.png") == anchor("Tuesday", "a.png") != anchor("Monday", "b.png")
