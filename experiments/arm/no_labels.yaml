# @package _global_
# rgsn-plus. Without propagated labels.
tricks: {labels: false}
