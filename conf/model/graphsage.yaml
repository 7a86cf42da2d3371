# @package _global_
# Hamilton et al., 2017, with the mean: R-GCN's layer on one relation.
defaults: [/recipe/adam, _self_]
model: {name: graphsage, family: homogeneous, within: mean, across: sum, depth: 2, width: 256}
