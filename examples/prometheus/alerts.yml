# Figures that come from the database are the same on every replica, hence `max`. The rest are summed.
groups:
  - name: towline
    rules:
      - alert: TowlineDown
        expr: up{job="towline"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, so budgets are not enforced. Run towline doctor."

      - alert: TowlineBudgetUsedUp
        expr: max by (scope) (towline_budget_state{state="cap"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The budget for {{ $labels.scope }} is used up, and no new work starts."

      - alert: TowlineBudgetRunsOutSoon
        expr: |
          max by (scope) (towline_budget_spent_usd + towline_budget_burn_usd_per_hour / 2 > towline_budget_limit_usd)
          unless on (scope) towline_budget_state{state="cap"} == 1
        for: 5m
        labels: { severity: info }
        annotations:
          summary: "Half an hour at this rate would spend what is left of the budget for {{ $labels.scope }}."

      - alert: TowlineGateFailedOpen
        expr: sum(increase(towline_gate_decisions_total{decision="degraded"}[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Work was let through without a budget check. The server's log has the cause."

      - alert: TowlineManyAgentsBlocked
        expr: |
          max(towline_agents{state="blocked"}) > 2
          and max(towline_agents{state="blocked"}) > max(towline_agents{state="working"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "More agents are blocked than working. towline status says on what."

      - alert: TowlineLongLeaseWait
        expr: max(towline_lease_longest_wait_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: "A request has waited over 15 minutes for a lease."

      - alert: TowlineLeasesExpiring
        expr: max(increase(towline_lease_events_total{event="expired"}[30m])) > 50
        labels: { severity: info }
        annotations:
          summary: "Many leases expire unreleased. Agents may be crashing, or their TTLs may be too short."

      - alert: TowlineOutboxLate
        expr: max(towline_outbox_lag_seconds and on (instance) towline_slack_connected) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Posts are not reaching Slack. Run towline doctor."

      - alert: TowlineQueriesSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(towline_query_seconds_bucket[10m]))) > 5
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "One query in twenty takes over five seconds."

      - alert: TowlineCallsFailing
        expr: sum(rate(towline_calls_total{outcome=~"internal_error|service_unavailable"}[5m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Calls are failing inside the server. Its log has the cause."
