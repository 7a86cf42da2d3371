# @package _global_
# A small generated stand-in with ogbn-mag's schema.
defaults: [ogbn-mag, _self_]
dataset: {name: mini-mag, metapaths: [paper/paper, paper/author/paper]}
sampler: {batch_size: 256}
train: {epochs: 12, patience: 3}
