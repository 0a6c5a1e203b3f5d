# Cases for `behaviour threads --replay`, one for each state. They hold no content.
# A turn is expected unless it says `expected: false`, and carries its case's name as thread id unless it gives one.
at: 2026-09-01T12:00:00Z
policy: {score: coherence, cooldown: 15m, grace: 5m, threshold: 0.7}
cases:
  - name: second-turn-never-arrived
    expect: telemetry_missing
    turns: [{start: 2026-09-01T11:00:00Z}, {start: 2026-09-01T11:02:00Z, arrived: false}]
    score: {value: 0.9, time: 2026-09-01T11:20:00Z}
    receipt: {ok: true, time: 2026-09-01T11:03:00Z}
  - name: id-lost-on-handoff
    expect: thread_fragmented
    turns: [{start: 2026-09-01T11:00:00Z}, {start: 2026-09-01T11:02:00Z, thread_id: fresh-id-after-handoff}]
    score: {value: 0.9, time: 2026-09-01T11:20:00Z}
    receipt: {ok: true, time: 2026-09-01T11:03:00Z}
  - name: still-talking
    expect: active
    turns: [{start: 2026-09-01T11:54:00Z, end: 2026-09-01T11:55:00Z}]
  - name: not-sampled
    expect: coverage_excluded
    turns: [{start: 2026-09-01T11:00:00Z}]
    selected: false
  - name: score-on-its-way
    expect: scoring_pending
    turns: [{start: 2026-09-01T11:44:00Z}]
    selected: true
  - name: evaluator-stalled
    expect: scoring_overdue
    turns: [{start: 2026-09-01T11:00:00Z}]
    selected: true
  - name: turn-after-the-score
    expect: score_stale
    turns: [{start: 2026-09-01T11:00:00Z}, {start: 2026-09-01T11:30:00Z}]
    score: {value: 0.96, time: 2026-09-01T11:16:00Z}
    receipt: {ok: true, time: 2026-09-01T11:31:00Z}
  - name: poor-conversation
    expect: quality_alert
    turns: [{start: 2026-09-01T11:00:00Z}]
    score: {value: 0.35, time: 2026-09-01T11:16:00Z}
    receipt: {ok: true, time: 2026-09-01T11:01:00Z}
  - name: ticket-not-updated
    expect: outcome_unverified
    turns: [{start: 2026-09-01T11:00:00Z}]
    score: {value: 0.88, time: 2026-09-01T11:16:00Z}
  - name: refund-went-through
    expect: verified
    turns: [{start: 2026-09-01T11:00:00Z}, {start: 2026-09-01T11:02:00Z}]
    score: {value: 0.92, time: 2026-09-01T11:18:00Z}
    receipt: {ok: true, time: 2026-09-01T11:03:00Z}
