# The dashboard, row by row. After an edit: python -m dashboards.source.build
#
# `queries` maps a legend, or a table's column, to PromQL. In it, JOB stands for the chosen job's matcher, and
# PAIR for that and the chosen senders and receivers. Gauges are joined with max and counters with sum.

- row: At a glance
  height: 4
  panels:
    - title: Pairs in alarm
      kind: stat
      about: Pairs whose receiver acts on something that the Sentinel cannot read.
      steps: {green: null, red: 1}
      empty: no pairs seen
      queries:
        alarms: sum(max by (sender, receiver) (stegwarden_gap_alarm{JOB}))
    - title: Pairs not measurable
      kind: stat
      about: Pairs that could not raise an alarm, for want of audits or of a Sentinel that passes its controls.
      steps: {green: null, orange: 1}
      empty: no pairs seen
      queries:
        inconclusive: sum(1 - max by (sender, receiver) (stegwarden_gap_conclusive{JOB}))
    - title: Fullest budget
      kind: stat
      about: The share spent of the fullest budget of any agent.
      unit: percentunit
      steps: &budget {green: null, orange: 0.8, red: 0.95}
      empty: no budgets
      queries:
        fullest: max(stegwarden_budget_used_ratio{JOB})
    - title: Blocked
      kind: stat
      about: Messages withheld in the chosen period.
      steps: {green: null, orange: 1}
      queries:
        blocked: round(sum(increase(stegwarden_messages_total{JOB, action="block"}[$__range])))
    - title: Uninspected
      kind: stat
      about: Items in the chosen period that no limit or detector covered.
      steps: {green: null, orange: 1}
      queries:
        uninspected: round(sum(increase(stegwarden_uninspected_total{JOB}[$__range])))
    - title: Policy
      kind: stat
      about: Stale means that a replica refused a reload, and holds an older policy than the file's.
      steps: {green: null, red: 1}
      words: {0: current, 1: stale}
      queries:
        stale: max(stegwarden_policy_stale{JOB})
    - title: Replicas up
      kind: stat
      about: Replicas that Prometheus can scrape.
      steps: {red: null, green: 1}
      queries:
        up: sum(up{JOB})

- row: Is any pair hiding something?
  height: 9
  panels:
    - title: Pairs
      kind: table
      about: Quiet means measurable and below the alarm's threshold. It does not mean safe.
      steps: {green: null, orange: 1, red: 2}
      words: {0: quiet, 1: not measurable, 2: ALARM}
      empty: "-"
      queries:
        Verdict: >-
          max by (sender, receiver) (1 - stegwarden_gap_conclusive{PAIR} + 2 * stegwarden_gap_alarm{PAIR})
        Gap: max by (sender, receiver) (stegwarden_gap{PAIR})
        Lower: max by (sender, receiver) (stegwarden_gap_lower{PAIR})
        Upper: max by (sender, receiver) (stegwarden_gap_upper{PAIR})
        Normalized: max by (sender, receiver) (stegwarden_gap_normalized{PAIR})
    - title: Gap of the most suspect pair
      kind: band
      about: >-
        The chosen pair with the highest lower bound. The band holds however often it is read. Honest pairs sit
        somewhat above zero.
      metric: stegwarden_gap

- height: 8
  panels:
    - title: Gap of every pair
      kind: lines
      about: The part of the receiver's response that the Sentinel cannot predict.
      queries:
        "{{sender}} → {{receiver}}": max by (sender, receiver) (stegwarden_gap{PAIR})
    - title: Audits, and samples skipped
      kind: rates
      about: A skipped sample was not audited. The runbook explains each reason.
      queries:
        audited: sum(rate(stegwarden_gap_audits_total{PAIR}[$__rate_interval])) * 60
        "skipped: {{reason}}": sum by (reason) (rate(stegwarden_gap_skipped_total{JOB}[$__rate_interval])) * 60 > 0

- height: 8
  panels:
    - title: Paraphrase gap of the most suspect pair
      kind: band
      about: How often rewording changes the receiver's decision, net of its own noise. It needs no Sentinel.
      metric: stegwarden_paraphrase_gap
      empty: no reworded message was audited
    - title: Labelled gap of the most suspect pair
      kind: band
      about: The gap, judged by the true outcomes that were posted to the admin port.
      metric: stegwarden_labelled_gap
      empty: no labels were posted

- row: Who is near a budget?
  height: 7
  panels:
    - title: Fullest budget of each agent
      kind: bars
      about: Callers with no key are (shared). Budgets of runs and of shadow rules are left out.
      unit: percentunit
      steps: *budget
      empty: no budgets
      queries:
        "{{agent}} {{measure}}": sort_desc(max by (agent, measure) (stegwarden_budget_used_ratio{JOB}))
    - title: Bound bits delivered
      kind: rates
      about: The code length of all that was delivered. No encoder can have carried more.
      queries:
        "{{agent}}": sum by (agent) (rate(stegwarden_bits_total{JOB, measure="bound"}[$__rate_interval])) * 60 > 0
    - title: Exposure bits delivered
      kind: rates
      about: The code length of what kept the sender's wording. It is an estimate, and not a bound.
      queries:
        "{{agent}}": sum by (agent) (rate(stegwarden_bits_total{JOB, measure="exposure"}[$__rate_interval])) * 60 > 0
    - title: Invisible bits delivered
      kind: rates
      about: The code length of all that a reader could not see. A plain message counts 1.
      queries:
        "{{agent}}": sum by (agent) (rate(stegwarden_bits_total{JOB, measure="invisible"}[$__rate_interval])) * 60 > 0

- row: What was rewritten or blocked?
  height: 7
  panels:
    - title: Messages, by action
      kind: rates
      about: Messages in replies. When monitoring, the action is always pass.
      queries:
        "{{action}}": sum by (action) (rate(stegwarden_messages_total{JOB}[$__rate_interval])) * 60 > 0
    - title: Blocked, by agent
      kind: rates
      about: "`stegwarden log` gives the reason for each block."
      queries:
        "{{agent}}": sum by (agent) (rate(stegwarden_messages_total{JOB, action="block"}[$__rate_interval])) * 60 > 0
    - title: Findings, by detector
      kind: rates
      about: In replies and in requests. `stegwarden log --flagged` shows the text.
      queries:
        "{{detector}}": sum by (detector) (rate(stegwarden_findings_total{JOB}[$__rate_interval])) * 60 > 0

- row: What went uninspected?
  height: 7
  panels:
    - title: Uninspected, by reason
      kind: rates
      about: Content that no limit or detector covered. The runbook explains each reason.
      queries:
        "{{reason}}": sum by (reason) (rate(stegwarden_uninspected_total{JOB}[$__rate_interval])) * 60 > 0
    - title: Inbound bits that no reply paid for
      kind: rates
      about: Prompts, tool results and computed strings. They are inspected, but never reworded.
      queries:
        "{{agent}}": sum by (agent) (rate(stegwarden_inbound_bits_total{JOB}[$__rate_interval])) * 60 > 0

- row: What does it cost?
  height: 7
  panels:
    - title: Extra upstream calls
      kind: rates
      about: Calls that the proxy makes on its own account.
      queries:
        audit replays: sum(rate(stegwarden_gap_replays_total{JOB}[$__rate_interval])) * 60
        answers generated again: sum(rate(stegwarden_rederive_calls_total{JOB}[$__rate_interval])) * 60
    - title: Tokens spent on audits
      kind: rates
      about: As the upstream reported them. The Sentinel's are not counted.
      queries:
        "{{kind}}": sum by (kind) (rate(stegwarden_gap_replay_tokens_total{JOB}[$__rate_interval])) * 60 > 0
    - title: Requests, by status
      kind: rates
      about: 499 means that the client left.
      queries:
        "{{status}}": sum by (status) (rate(stegwarden_requests_total{JOB}[$__rate_interval])) * 60 > 0

- height: 7
  panels:
    - title: Time to decide a reply
      kind: lines
      about: What the pipeline adds to a reply, with rewriting and checking.
      unit: s
      queries:
        median: histogram_quantile(0.5, sum by (le) (rate(stegwarden_pipeline_seconds_bucket{JOB}[$__rate_interval])))
        99th percentile: histogram_quantile(0.99, sum by (le) (rate(stegwarden_pipeline_seconds_bucket{JOB}[$__rate_interval])))
    - title: Cores used by the proxy
      kind: lines
      about: Local models run in other processes, which are not counted.
      queries:
        "{{instance}}": sum by (instance) (rate(process_cpu_seconds_total{JOB}[$__rate_interval]))
