# @package _global_
# One fan-out for all of a node's relations together, against one for each, which draws more:
#   rgsn train --config-dir experiments +sweep=fanouts dataset=mini-mag
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: rgcn,rgsn
      sampler.per_relation: false,true
      seed: range(10)
sampler:
  name: neighbour
checkpoint: false
wandb:
  group: fanouts
