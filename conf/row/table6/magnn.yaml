# @package _global_
defaults:
  - override /model: magnn
evaluation: {svm: true}
tricks: {degrees: false}
