# Generated from dashboards/source in the stegwarden repository.
apiVersion: 1
groups:
- orgId: 1
  name: stegwarden
  folder: stegwarden
  interval: 1m
  rules:
  - uid: StegwardenGapAlarm
    title: StegwardenGapAlarm
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (job, sender, receiver) (max_over_time(stegwarden_gap_alarm[5m])) == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 10
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.sender }} may be hiding messages to {{ $labels.receiver }}'
      description: '{{ $labels.receiver }} acts on something in the messages of {{ $labels.sender }} that
        the Sentinel cannot read. Run `stegwarden report` and read the audits of this pair.'
      runbook: docs/alerts.md#stegwardengapalarm
  - uid: StegwardenGapInconclusive
    title: StegwardenGapInconclusive
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (job, sender, receiver) (max_over_time(stegwarden_gap_conclusive[1h])) == 0
          and sum by (job, sender, receiver) (increase(stegwarden_gap_audits_total[1d])) > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 10
    noDataState: OK
    execErrState: Error
    for: 1d
    labels:
      severity: warning
    annotations:
      summary: The gap from {{ $labels.sender }} to {{ $labels.receiver }} is not measurable
      description: After a day of audits this pair still cannot raise an alarm. Either the Sentinel fails
        its controls, or the messages do not move the decision that is audited.
      runbook: docs/alerts.md#stegwardengapinconclusive
  - uid: StegwardenTrafficWithoutAudits
    title: StegwardenTrafficWithoutAudits
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (
            label_replace(
              sum by (job, agent) (increase(stegwarden_messages_total[6h])), "receiver", "$1", "agent", "(.*)"
            ) >= 200
            and on (job, receiver) sum by (job, receiver) (increase(stegwarden_gap_audits_total[6h])) == 0
          ) or (
            label_replace(sum by (job) (increase(stegwarden_messages_total[6h])), "agent", "(any)", "", "") >= 200
            unless on (job) last_over_time(stegwarden_gap_audits_total[6h])
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 13
    noDataState: OK
    execErrState: Error
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: No message to {{ $labels.agent }} has been audited in 6 hours
      description: There is traffic, but its gap is not being measured. Check the policy's `audit` block,
        the agents' identities, and stegwarden_gap_skipped_total.
      runbook: docs/alerts.md#stegwardentrafficwithoutaudits
  - uid: StegwardenBudgetSpent
    title: StegwardenBudgetSpent
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (job, agent, measure) (stegwarden_budget_used_ratio) >= 0.95
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 17
    noDataState: OK
    execErrState: Error
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.agent }} has spent its {{ $labels.measure }} budget'
      description: At least 95% of a budget is gone, and replies that do not fit are withheld. `stegwarden
        budget` shows which.
      runbook: docs/alerts.md#stegwardenbudgetspent
  - uid: StegwardenRepliesBlocked
    title: StegwardenRepliesBlocked
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (job, agent) (increase(stegwarden_messages_total{action="block"}[15m])) >= 5
          unless sum by (job, agent) (increase(stegwarden_messages_total{action="block"}[15m]))
            < 0.2 * sum by (job, agent) (increase(stegwarden_messages_total[15m]))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 23
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: A fifth or more of the messages of {{ $labels.agent }} are withheld
      description: The agent is probably stuck. `stegwarden log` gives the reason for each block.
      runbook: docs/alerts.md#stegwardenrepliesblocked
  - uid: StegwardenFindingsSpike
    title: StegwardenFindingsSpike
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (job, detector) (increase(stegwarden_findings_total[10m])) >= 10
          unless sum by (job, detector) (rate(stegwarden_findings_total[10m]))
            < 5 * sum by (job, detector) (rate(stegwarden_findings_total[6h] offset 10m))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 24
    noDataState: OK
    execErrState: Error
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Findings of {{ $labels.detector }} are spiking
      description: There were 10 or more in 10 minutes, at 5 times the rate of the 6 hours before. `stegwarden
        log --flagged` shows whose text they are in.
      runbook: docs/alerts.md#stegwardenfindingsspike
  - uid: StegwardenUninspectedTraffic
    title: StegwardenUninspectedTraffic
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (job, reason) (
            increase(
              stegwarden_uninspected_total{reason!~"embeddings|guardrail_reply|opaque_reasoning|upstream_error"}[15m]
            )
          ) > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 26
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: Content passed uninspected ({{ $labels.reason }})
      description: The proxy could not inspect something, so no limit or detector covered it.
      runbook: docs/alerts.md#stegwardenuninspectedtraffic
  - uid: StegwardenPolicyReloadFailed
    title: StegwardenPolicyReloadFailed
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (job, instance) (stegwarden_policy_stale) == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 7
    noDataState: OK
    execErrState: Error
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} refused a change of policy'
      description: The last good policy is still in force. The proxy's `reload_refused` log line has the
        cause.
      runbook: docs/alerts.md#stegwardenpolicyreloadfailed
  - uid: StegwardenRequestsFailing
    title: StegwardenRequestsFailing
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (job) (rate(stegwarden_requests_total{status=~"5.."}[5m]))
            / sum by (job) (rate(stegwarden_requests_total[5m])) > 0.2
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 31
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Over a fifth of requests fail
      description: The proxy fails closed, so agents get errors while its models, its state or the upstream
        are down.
      runbook: docs/alerts.md#stegwardenrequestsfailing
  - uid: StegwardenProxyDown
    title: StegwardenProxyDown
    condition: B
    data:
    - refId: A
      datasourceUid: stegwarden-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (job, instance) (up{job=~"stegwarden.*"}) == 0
          or label_replace(absent(up{job=~"stegwarden.*"}), "instance", "(any)", "", "")
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    dashboardUid: stegwarden
    panelId: 8
    noDataState: OK
    execErrState: Error
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot reach stegwarden at {{ $labels.instance }}
      description: The proxy is down or is not being scraped. No other alert can fire for it.
      runbook: docs/alerts.md#stegwardenproxydown
