# @package _global_
# Frasca et al., 2020, on the merged graph.
defaults: [/recipe/adam, _self_]
model:
  name: sign
  family: sign
  depth: 1
  hops: 5
  head: true
  width: ${rgsn.on:ogbn-mag,512,128}
sampler:
  name: neighbour  # with no edges left, it only picks the seeds
  batch_size: ${rgsn.on:ogbn-mag,50000,512}
optimizer:
  lr: ${rgsn.on:ogbn-mag,0.001,0.004}
train:
  epochs: ${rgsn.on:ogbn-mag,1000,40}
  evaluate_every: ${rgsn.on:ogbn-mag,10,2}
  patience: 10
