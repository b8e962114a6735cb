"""Real agents behind the proxy, with nothing but loopback. `.ci/agents` fetches them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

AGENTS = ["opencode", "pi", "codex", "gemini", "claude"]
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def run(agent, scenario):
    program = Path(os.environ.get("BUDGET_TEST_AGENTS", "")) / "node_modules" / ".bin" / agent
    if not program.exists():
        pytest.skip(f"{agent} is not in BUDGET_TEST_AGENTS")
    if subprocess.run([*ISOLATED, "true"], capture_output=True, check=False).returncode:
        pytest.skip("no network namespace can be made")
    script = Path(__file__).with_name("real_agents.py")
    return json.loads(subprocess.check_output([*ISOLATED, sys.executable, script, program, agent, scenario]))


def refusals(happened):
    return [line for line in happened["lines"] if "refused with" in line]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_run_with_healthy_compactions_is_not_stopped_and_its_log_adds_up(agent):
    happened = run(agent, "healthy")
    assert "There are many pears." in happened["said"]
    assert not refusals(happened)
    [report] = happened["reports"]
    assert report["compactions"] >= 1 or agent == "gemini"  # which masks its old results instead
    assert report["spent"]["input_tokens"] == sum(happened["billed"])
    assert report["per_tool"]
    assert report["tools"] >= sum(report["per_tool"].values()) > 300


@pytest.mark.parametrize("agent", AGENTS)
def test_a_managed_run_stays_within_the_window(agent):
    happened = run(agent, "managed")
    assert "There are many pears." in happened["said"]
    assert set(happened["outcomes"]) == {"answered"}
    assert max(happened["billed"]) < 60_000
    assert 1 <= sum("(summary)" in line for line in happened["lines"]) <= 8


@pytest.mark.parametrize("agent", AGENTS)
def test_at_the_spend_limit_the_agent_stops_and_says_why(agent):
    happened = run(agent, "limited")
    assert "max_spend_usd" in happened["said"]
    assert len(refusals(happened)) == 1
    assert 0 < sum(report["spent"]["usd"] for report in happened["reports"]) <= 0.6


@pytest.mark.parametrize("scenario", ["over its own limit", "refused"])
def test_both_of_opencodes_compaction_loops_end(scenario):
    happened = run("opencode", scenario)
    assert "The heaviest tools are bash" in happened["said"]
    assert len(happened["outcomes"]) <= 14
