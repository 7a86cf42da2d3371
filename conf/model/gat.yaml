# @package _global_
# Veličković et al., 2018.
defaults: [/recipe/adam, _self_]
model: {name: gat, family: gat, depth: 2, width: 64, heads: 8, activation: elu}
