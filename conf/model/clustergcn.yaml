# @package _global_
# Chiang et al., 2019: R-GCN on batches of METIS's parts.
defaults: [rgcn, _self_]
model: {name: clustergcn}
sampler:
  name: cluster
  parts: ${rgsn.on:ogbn-mag,5000,20}
  batch_size: ${rgsn.on:ogbn-mag,500,5}
optimizer: {lr: 0.005, eps: 1.0e-8, weight_decay: 0.0}
train: {epochs: 30, patience: 10}
