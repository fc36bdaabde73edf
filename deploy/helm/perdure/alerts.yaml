# Prometheus rules for one installation. Every process reads the same gauges from the store, hence max().
groups:
  - name: perdure
    rules:
      - alert: PerdureDown
        expr: absent(perdure_store_up)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No Perdure process is being scraped.
          runbook: docs/operations/runbook.md#perduredown

      - alert: PerdureStoreDown
        expr: min(perdure_store_up) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A process cannot reach the store.
          runbook: docs/operations/runbook.md#perdurestoredown

      # A long watchlist makes wake-ups wait every morning. That is trouble only if none of them is starting.
      - alert: PerdureWakeupsStuck
        expr: max(perdure_oldest_wakeup_seconds) > 600 unless sum(increase(perdure_wakeup_lag_seconds_count[10m])) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Wake-ups are due, and no run has started for ten minutes.
          runbook: docs/operations/runbook.md#perdurewakeupsstuck

      - alert: PerdureWakeupsLate
        expr: max(perdure_oldest_wakeup_seconds) > 3600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A wake-up has waited over an hour for its run.
          runbook: docs/operations/runbook.md#perdurewakeupslate

      # One failure is made up for by the next look. An unknown ticker fails every half hour, so subjects need more.
      - alert: PerdureSourceUnreadable
        expr: |
          sum by (source) (increase(perdure_poll_failures_total{kind="feed"}[15m])) >= 5
          or sum by (source) (increase(perdure_poll_failures_total{kind="poll"}[15m])) >= 100
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Agents keep failing to check {{ $labels.source }} for news.
          runbook: docs/operations/runbook.md#perduresourceunreadable

      - alert: PerdureRunStalled
        expr: max(perdure_longest_run_silence_seconds) > 900
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A running run has made no step for fifteen minutes.
          runbook: docs/operations/runbook.md#perdurerunstalled

      # A labelled counter appears with its first count, which increase() alone would miss.
      - alert: PerdureRunsFailing
        expr: |
          sum by (pipeline) ((perdure_runs_total{status="failed"} unless perdure_runs_total{status="failed"} offset 30m) or increase(perdure_runs_total{status="failed"}[30m])) >= 3
          and
          sum by (pipeline) ((perdure_runs_total{status="failed"} unless perdure_runs_total{status="failed"} offset 30m) or increase(perdure_runs_total{status="failed"}[30m]))
            > 0.2 * sum by (pipeline) ((perdure_runs_total unless perdure_runs_total offset 30m) or increase(perdure_runs_total[30m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over a fifth of the runs of {{ $labels.pipeline }} are failing.
          runbook: docs/operations/runbook.md#perdurerunsfailing

      - alert: PerdureSpendingFast
        expr: sum by (team) ((perdure_spend_usd_total unless perdure_spend_usd_total offset 1h) or increase(perdure_spend_usd_total[1h])) > 25
        labels: {severity: page}
        annotations:
          summary: Team {{ $labels.team }} has spent over $25 in an hour.
          runbook: docs/operations/runbook.md#perdurespendingfast

      # A team's series begins at its first refusal, which increase() alone would not see.
      - alert: PerdureBudgetRefused
        expr: |
          count by (team) (
            increase(perdure_budget_refusals_total[15m]) > 0
            or (perdure_budget_refusals_total > 0 unless perdure_budget_refusals_total offset 15m)
          )
        labels: {severity: ticket}
        annotations:
          summary: A cap or a halt has paused work of team {{ $labels.team }}.
          runbook: docs/operations/runbook.md#perdurebudgetrefused

      - alert: PerdureLooping
        expr: sum(increase(perdure_loops_total[30m])) >= 3
        labels: {severity: ticket}
        annotations:
          summary: Models keep repeating their calls.
          runbook: docs/operations/runbook.md#perdurelooping

      - alert: PerdureOutcomesUnknown
        expr: sum((perdure_steps_total{state="unknown"} unless perdure_steps_total{state="unknown"} offset 30m) or increase(perdure_steps_total{state="unknown"}[30m])) >= 5
        labels: {severity: ticket}
        annotations:
          summary: Calls are timing out or being cut off, and each is charged at its worst case.
          runbook: docs/operations/runbook.md#perdureoutcomesunknown

      - alert: PerdureMemorySlow
        expr: histogram_quantile(0.95, sum by (le, operation) (rate(perdure_memory_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: One memory {{ $labels.operation }} in twenty takes over five seconds.
          runbook: docs/operations/runbook.md#perdurememoryslow

      - alert: PerdureMemoryThrottled
        expr: sum(rate(perdure_memory_throttles_total[5m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: S3 Vectors or the embedder keeps throttling.
          runbook: docs/operations/runbook.md#perdurememorythrottled

      - alert: PerdureMessagesUndelivered
        expr: max(perdure_undelivered_messages) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Digests, results or alerts have not got through for half an hour.
          runbook: docs/operations/runbook.md#perduremessagesundelivered

      - alert: PerdureErasureOverdue
        expr: max(perdure_oldest_erasure_seconds) > 3600
        labels: {severity: ticket}
        annotations:
          summary: An erasure has been unfinished for an hour.
          runbook: docs/operations/runbook.md#perdureerasureoverdue
