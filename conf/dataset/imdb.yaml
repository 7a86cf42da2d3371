# @package _global_
# The depth was chosen on R-GSN(2+)'s validation scores.
dataset: {name: imdb}
model: {depth: 4}
sampler: {name: full}
train: {epochs: 150, patience: 30}
