# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: mlp
model: {batch_norm: true}
tricks: {degrees: false}
