# @package _global_
# A small generated stand-in with ogbn-arxiv's schema.
dataset: {name: mini-arxiv}
model: {depth: 2}
sampler: {name: full}
train: {epochs: 200, patience: 30}
