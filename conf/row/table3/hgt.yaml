# @package _global_
defaults:
  - override /model: hgt
tricks: {degrees: false}
