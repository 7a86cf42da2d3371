# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: sgc
tricks: {degrees: false}
