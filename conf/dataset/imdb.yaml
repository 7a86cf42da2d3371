# @package _global_
dataset: {name: imdb}
model: {depth: 3}
sampler: {name: full}
train: {epochs: 150, patience: 30}
