# @package _global_
# The default on your own tables: rgsn-plus or R-GSN, blended with boosted trees as validation says.
defaults: [rgsn-plus, _self_]
model: {name: auto}
tricks: {trees: true}
train: {challenger: true}
