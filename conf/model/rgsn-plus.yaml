# @package _global_
# Meta-path features fused by SIM, propagated labels and self-training.
# ${rgsn.plus:…} is what rgsn/paths/recipe.py chooses for the data set.
model:
  name: rgsn-plus
  family: ${rgsn.plus:model.family}
  within: ${rgsn.plus:model.within}
  own: ${rgsn.plus:model.own}
  depth: ${rgsn.plus:model.depth}
  input_width: ${rgsn.plus:model.input_width}
  width: ${rgsn.plus:model.width}
  activation: ${rgsn.plus:model.activation}
  dropout: ${rgsn.plus:model.dropout}
tricks:
  norm: ${rgsn.plus:tricks.norm}
  ft: ${rgsn.plus:tricks.ft}
  paths: ${rgsn.plus:tricks.paths}
  labels: ${rgsn.plus:tricks.labels}
  degrees: ${rgsn.plus:tricks.degrees}
  stages: ${rgsn.plus:tricks.stages}
  feature_paths: ${rgsn.plus:tricks.feature_paths}
  label_paths: ${rgsn.plus:tricks.label_paths}
sampler:
  name: ${rgsn.plus:sampler.name}
  batch_size: ${rgsn.plus:sampler.batch_size}
optimizer:
  lr: ${rgsn.plus:optimizer.lr}
  eps: ${rgsn.plus:optimizer.eps}
  weight_decay: ${rgsn.plus:optimizer.weight_decay}
  decoupled: ${rgsn.plus:optimizer.decoupled}
  one_cycle: ${rgsn.plus:optimizer.one_cycle}
train:
  epochs: ${rgsn.plus:train.epochs}
  early_stopping: ${rgsn.plus:train.early_stopping}
  patience: ${rgsn.plus:train.patience}
  patience_steps: ${rgsn.plus:train.patience_steps}
  select_by: ${rgsn.plus:train.select_by}
