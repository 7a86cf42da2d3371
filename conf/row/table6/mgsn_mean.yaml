# @package _global_
defaults:
  - override /model: mgsn
model: {within: mean, own: none}
evaluation: {svm: true}
tricks: {degrees: false}
