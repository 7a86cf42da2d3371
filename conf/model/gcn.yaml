# @package _global_
# Kipf and Welling, 2017, on the edges among the target type.
defaults: [/recipe/adam, _self_]
model: {name: gcn, family: gcn, depth: 2, width: 256}
