# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: gcn
tricks: {degrees: false}
