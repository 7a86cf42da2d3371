# @package _global_
# Depth and dropout were chosen on R-GSN(2+)'s validation scores.
dataset: {name: dblp}
model: {depth: 3, dropout: 0.7}
sampler: {name: full}
train: {epochs: 150, patience: 30}
