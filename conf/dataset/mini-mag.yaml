# @package _global_
# A small generated stand-in with ogbn-mag's schema.
dataset: {name: mini-mag}
model: {depth: 2}
sampler: {name: neighbour, batch_size: 256, fanouts: [25, 20]}
train: {epochs: 12, patience: 3}
