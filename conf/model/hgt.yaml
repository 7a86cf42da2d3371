# @package _global_
# Hu et al., 2020. Its recipe for ogbn-mag is scaled down on other graphs.
model:
  name: hgt
  family: hgt
  depth: ${rgsn.on:ogbn-mag,4,2}
  width: ${rgsn.on:ogbn-mag,512,64}
  heads: ${rgsn.on:ogbn-mag,8,4}
  input_width: ${model.width}
  input_dropout: 0.2
  dropout: 0.2
tricks: {norm: false, ft: false, flag: false}
sampler:
  name: budget
  batch_size: 128
  budget: 520
  hops: ${rgsn.on:ogbn-mag,6,3}
  steps: ${rgsn.on:ogbn-mag,32,8}
optimizer:
  lr: ${rgsn.on:ogbn-mag,5.0e-4,5.0e-3}
  decay_biases: false
  clip: 1.0
  one_cycle: true
train:
  epochs: ${rgsn.on:ogbn-mag,100,12}
  early_stopping: false
evaluation:
  protocol: sampled
  batch_size: ${rgsn.on:ogbn-mag,128,256}
  repeats: ${rgsn.on:ogbn-mag,8,2}
