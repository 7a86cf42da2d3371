# @package _global_
defaults:
  - override /model: rgsn
model:
  head: ${rgsn.not:${dataset.as_in_paper}}
tricks: {norm: true, ft: true, flag: true}
