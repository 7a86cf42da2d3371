# @package _global_
# Your own graph: dataset=tables dataset.path=graph.yaml. An epoch may be one batch or thousands,
# so patience also counts steps.
dataset: {name: tables, recipe: tables}
model: {depth: 2}
sampler: {name: neighbour, batch_size: 1024, fanouts: [25, 20]}
train: {epochs: 300, patience: 30, patience_steps: 500}
