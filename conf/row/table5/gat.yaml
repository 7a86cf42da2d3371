# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: gat
model: {heads: 1, activation: relu}
tricks: {degrees: false}
