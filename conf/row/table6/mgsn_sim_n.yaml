# @package _global_
defaults:
  - override /model: mgsn
model: {within: sim, own: none, unit: output}
evaluation: {svm: true}
tricks: {degrees: false}
