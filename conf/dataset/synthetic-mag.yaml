# @package _global_
# A generated stand-in of ogbn-mag's size, trained in the same way. It is for timing.
defaults: [ogbn-mag]
dataset: {name: synthetic-mag}
