# @package _global_
# Tracks from all the hits of an event, with no selection that uses the truth. qtorch predict then takes raw hits.
defaults:
  - override /model: qgnn

data:
  use_truth: false
  min_pt: 0.1
  max_z0: 25.0
  simulated_events: 16
  wedges: 32
  memory_mb: 1000
trainer: {max_steps: 2000}
