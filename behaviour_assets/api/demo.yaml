# The settings of the demo. They hold in its home until a run of your own traces replaces it.
sources: [traces]

controls:
  - {name: traffic, model: trace, aggregation: trace_count, below: 100}
  - {name: search-errors, model: span, aggregation: error_rate, above: 5, cut: "tool:search_orders"}
  - {name: model-latency, model: span, aggregation: p90_latency, above: 3, cut: "kind:llm"}
  - {name: daily-budget, model: trace, aggregation: total_cost, above: 10}
  - {name: coherence, model: metric, source: thread, aggregation: avg_score, below: 0.7, cut: "name:coherence"}

threads: {score: coherence, cooldown: 3h, grace: 1h, threshold: 0.7}

alerts:
  - {name: drift, metric: behaviour_drift, above: 1}
