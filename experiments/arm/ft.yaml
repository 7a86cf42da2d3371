# @package _global_
# R-GSN(2+).
tricks: {ft: true}
