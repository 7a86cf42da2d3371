# @package _global_
# rgsn-plus, and the same without an idea. `make beyond` adds the arm labels or no_labels,
# whichever the rule did not choose.
#   rgsn train --config-dir experiments +sweep=beyond dataset=imdb
defaults:
  - override /model: rgsn-plus
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +arm: plus,no_paths,no_stages
      seed: range(10)
checkpoint: false
wandb:
  group: beyond
