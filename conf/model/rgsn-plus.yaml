# @package _global_
# The recipe to recommend: meta-path features fused by SIM, propagated labels and self-training.
# ${rgsn.plus:…} is what rgsn/paths/recipe.py chooses for the data set.
model:
  name: rgsn-plus
  family: fused
  within: mean
  across: sim
  own: none
  depth: 1
  input_width: null
  activation: elu
  width: ${rgsn.plus:model.width}
  dropout: ${rgsn.plus:model.dropout}
tricks:
  norm: false
  ft: false
  flag: false
  paths: true
  labels: ${rgsn.plus:tricks.labels}
  stages: ${rgsn.plus:tricks.stages}
sampler: {name: rows, batch_size: 1024}
optimizer:
  lr: 0.01
  eps: 1.0e-8
  weight_decay: ${rgsn.plus:optimizer.weight_decay}
  decoupled: ${rgsn.plus:optimizer.decoupled}
  one_cycle: ${rgsn.plus:optimizer.one_cycle}
train:
  epochs: ${rgsn.plus:train.epochs}
  early_stopping: ${rgsn.plus:train.early_stopping}
  patience: ${rgsn.plus:train.patience}
  patience_steps: ${rgsn.plus:train.patience_steps}
  select_by: ${rgsn.plus:train.select_by}
