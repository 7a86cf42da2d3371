# @package _global_
dataset: {name: dblp}
model: {depth: 3}
sampler: {name: full}
train: {epochs: 150, patience: 30}
