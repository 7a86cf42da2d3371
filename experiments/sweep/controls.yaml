# @package _global_
# Three controls that the paper lacks, and the cells of the factorial that they are held against:
#   rgsn train --config-dir experiments +sweep=controls dataset=imdb
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +arm: row1,row1_adamw,no_ft,ft_without_dropout,ft,flag_step_0,flag
      seed: range(10)
model:
  head: ${rgsn.on:ogbn-mag,false,true}  # as in Table 4
tricks: {degrees: false}  # as in Table 4
checkpoint: false
wandb:
  group: controls
