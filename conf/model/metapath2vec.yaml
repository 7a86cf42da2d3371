# @package _global_
# Dong et al., 2017: an MLP on the features and the frozen embeddings.
defaults: [mlp, _self_]
model: {name: metapath2vec}
metapath2vec:
  enabled: true
  cycle: ${dataset.walk}
  # A small graph gives far fewer steps to learn in.
  width: ${rgsn.on:ogbn-mag,128,32}
  length: ${rgsn.on:ogbn-mag,64,18}
  negatives: ${rgsn.on:ogbn-mag,5,2}
  epochs: ${rgsn.on:ogbn-mag,5,20}
  lr: ${rgsn.on:ogbn-mag,0.01,0.05}
