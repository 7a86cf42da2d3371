# @package _global_
# All 32 settings of the paper's five ingredients, with one optimiser for all:
#   rgsn train --config-dir experiments +sweep=factorial dataset=imdb
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.within: mean,sim_attn
      model.across: sum,sim
      tricks.norm: false,true
      tricks.ft: false,true
      tricks.flag: false,true
      seed: range(10)
model:
  head: ${rgsn.on:ogbn-mag,false,true}  # as in Table 4
tricks: {degrees: false}  # as in Table 4
checkpoint: false
wandb:
  group: factorial
