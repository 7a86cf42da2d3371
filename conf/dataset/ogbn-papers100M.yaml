# @package _global_
defaults: [ogb, _self_]
dataset: {name: ogbn-papers100M}
