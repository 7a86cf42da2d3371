# @package _global_
# A generated stand-in of ogbn-arxiv's size, trained in the same way. It is for timing.
defaults: [ogbn-arxiv, _self_]
dataset: {name: synthetic-arxiv, recipe: ogbn-arxiv}
