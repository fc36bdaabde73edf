"""The alert rules: that they fire when they should, on metrics that exist, and that each has its runbook."""

import re

import httpx
import yaml

from tests.deploy.tools import CHART, ROOT, tool

RULES = CHART / "alerts.yaml"
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}


def timings(under_five_seconds):
    bucket = 'perdure_memory_seconds_bucket{{operation="search",le="{}"}}'.format
    return {bucket("5.0"): f"0+{under_five_seconds}x40", bucket("10.0"): "0+100x40", bucket("+Inf"): "0+100x40"}


def runs(failed, completed):
    series = 'perdure_runs_total{{pipeline="coverage",status="{}"}}'.format
    return {series("failed"): failed, series("completed"): completed}


def gauge(name, bad, good):
    return {name: f"{bad}x40"}, {name: f"{good}x40"}


def counter(name, bad, good):
    return {name: f"0+{bad}x40"}, {name: f"0+{good}x40"}


# Forty minutes of samples, one a minute: those on which the alert must fire, then some on which it must not.
CASES = {
    "PerdureDown": ({"perdure_store_up": "1x20"}, {"perdure_store_up": "1x40"}),
    "PerdureStoreDown": (
        {'perdure_store_up{pod="a"}': "1x40", 'perdure_store_up{pod="b"}': "1x30 0x9"},
        {"perdure_store_up": "1x39 0"},
    ),
    "PerdureWakeupsStuck": (
        {"perdure_oldest_wakeup_seconds": "0+60x40"},
        {"perdure_oldest_wakeup_seconds": "0+60x40", "perdure_wakeup_lag_seconds_count": "0+1x40"},
    ),
    "PerdureWakeupsLate": gauge("perdure_oldest_wakeup_seconds", 4000, 1500),
    "PerdureSourceUnreadable": (
        *counter('perdure_poll_failures_total{kind="feed",source="a"}', 1, 0.1),
        {'perdure_poll_failures_total{kind="poll",source="a"}': "0+1x40"},
    ),
    "PerdureRunStalled": gauge("perdure_longest_run_silence_seconds", 1000, 130),
    "PerdureRunsFailing": (runs("_x35 40x5", "0+2x40"), runs("0+1x40", "0+20x40"), runs("0x20 1x19", "0x40")),
    "PerdureSpendingFast": counter('perdure_spend_usd_total{team="a"}', 1, 0.3),
    "PerdureBudgetRefused": (
        {'perdure_budget_refusals_total{team="a"}': "_x35 1x5"},
        {'perdure_budget_refusals_total{team="a"}': "1x40"},
    ),
    "PerdureLooping": counter("perdure_loops_total", 0.2, 0.05),
    "PerdureOutcomesUnknown": (
        {'perdure_steps_total{state="unknown"}': "0+1x40"},
        {'perdure_steps_total{state="settled"}': "0+1x40"},
    ),
    "PerdureMemorySlow": (timings(80), timings(99)),
    "PerdureMemoryThrottled": counter("perdure_memory_throttles_total", 30, 1),
    "PerdureMessagesUndelivered": (
        {"perdure_undelivered_messages": "1x40"},
        {"perdure_undelivered_messages": "0x30 1x9"},
    ),
    "PerdureErasureOverdue": gauge("perdure_oldest_erasure_seconds", 4000, 60),
}


def test_each_alert_fires_on_trouble_and_not_on_its_near_misses(tmp_path):
    def case(alert, series, fires):
        firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": firing, "eval_time": "40m", "exp_samples": [{"value": 1}] * fires}],
        }

    tests = [case(alert, series, not index) for alert in ALERTS for index, series in enumerate(CASES[alert])]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    tool("promtool", "check", "rules", RULES)
    tool("promtool", "test", "rules", tmp_path / "tests.yaml")


def test_each_alert_has_its_section_of_the_runbook():
    sections = re.findall(r"^## (Perdure\w+)$", (ROOT / "docs" / "operations" / "runbook.md").read_text(), re.MULTILINE)
    assert sections == list(ALERTS)
    assert all(
        rule["annotations"]["runbook"] == f"docs/operations/runbook.md#{name.lower()}" for name, rule in ALERTS.items()
    )


def test_a_worker_exposes_every_metric_that_the_rules_and_the_runbook_name(perdure):
    _, monitor = perdure.stand("worker", "--monitor", "127.0.0.1:0")
    exposed = set()
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", httpx.get(f"{monitor}/metrics").text, re.MULTILINE):
        exposed |= {name, f"{name}_bucket", f"{name}_count"} if kind == "histogram" else {name}
    named = set(
        re.findall(r"\bperdure_\w+", RULES.read_text() + (ROOT / "docs" / "operations" / "runbook.md").read_text())
    )
    assert named and named <= exposed
