# @package _global_
defaults: [ogb, _self_]
dataset: {name: ogbn-products}
