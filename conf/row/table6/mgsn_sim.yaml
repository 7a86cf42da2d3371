# @package _global_
defaults:
  - override /model: mgsn
model: {within: sim, own: none}
evaluation: {svm: true}
tricks: {degrees: false}
