# @package _global_
defaults:
  - override /model: rgcn
model:
  head: ${rgsn.not:${dataset.as_in_paper}}
tricks: {norm: true, ft: false, flag: false}
