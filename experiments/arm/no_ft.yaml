# @package _global_
# R-GSN(1+).
tricks: {ft: false}
