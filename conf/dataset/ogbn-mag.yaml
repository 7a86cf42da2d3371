# @package _global_
dataset: {name: ogbn-mag, as_in_paper: true}
model: {depth: 2}
sampler: {name: neighbour, batch_size: 1024, fanouts: [25, 20]}
train: {epochs: 3, patience: 1}
