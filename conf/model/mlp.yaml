# @package _global_
defaults: [/recipe/adam, _self_]
model: {name: mlp, family: mlp, depth: 3, width: 256}
