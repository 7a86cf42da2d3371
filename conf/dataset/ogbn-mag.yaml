# @package _global_
dataset:
  name: ogbn-mag
  # The meta-paths through authors or fields join more pairs than fit in memory.
  metapaths: [paper/paper]
  walk: author/paper/field_of_study/paper/author/institution/author/paper/cites/author
model: {depth: 2}
sampler: {name: neighbour, batch_size: 1024, fanouts: [25, 20]}
train: {epochs: 3, patience: 1}
