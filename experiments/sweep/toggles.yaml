# @package _global_
# Both models with and without each of Norm and FT, on three seeds:
#   rgsn train --config-dir experiments +sweep=toggles dataset=imdb
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: rgcn,rgsn
      tricks.norm: false,true
      tricks.ft: false,true
      seed: 0,1,2
wandb:
  group: toggles
