# @package _global_
# rgsn-plus. Without meta-path features.
tricks: {paths: false}
