# @package _global_
# Table 4's first row, with OGB's optimiser.
model: {name: rgcn, within: mean, across: sum}
tricks: {norm: false, ft: false, flag: false}
optimizer: {lr: 0.01, eps: 1.0e-8, weight_decay: 0.0}
train:
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
