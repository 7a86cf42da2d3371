# @package _global_
# Zeng et al., 2020: R-GCN on the subgraphs that random walks visit.
defaults: [clustergcn, _self_]
model: {name: graphsaint}
sampler:
  name: walk
  hops: 2
  batch_size: ${rgsn.on:ogbn-mag,20000,1000}
  steps: ${rgsn.on:ogbn-mag,30,5}
