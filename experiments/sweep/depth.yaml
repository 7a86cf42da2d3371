# @package _global_
# Both models with two, three and four layers:
#   rgsn train --config-dir experiments +sweep=depth dataset=imdb
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: rgcn,rgsn
      model.depth: 2,3,4
      seed: range(10)
checkpoint: false
wandb:
  group: depth
