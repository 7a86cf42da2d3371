# @package _global_
dataset: {name: ogbn-arxiv}
model: {depth: 3, width: 128}
sampler: {name: full}
train: {epochs: 500, patience: 50}
