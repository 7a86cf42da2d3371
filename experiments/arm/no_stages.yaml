# @package _global_
# rgsn-plus. Without self-training.
tricks: {stages: 0}
