# @package _global_
# R-GSN(3+).
tricks: {flag: true}
