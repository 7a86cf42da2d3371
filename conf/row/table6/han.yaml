# @package _global_
defaults:
  - override /model: han
evaluation: {svm: true}
tricks: {degrees: false}
