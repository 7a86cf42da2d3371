# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: graphsage
tricks: {degrees: false}
