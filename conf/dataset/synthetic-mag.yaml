# @package _global_
# A generated stand-in of ogbn-mag's size, trained in the same way. It is for timing.
defaults: [ogbn-mag, _self_]
dataset: {name: synthetic-mag, recipe: ogbn-mag}
