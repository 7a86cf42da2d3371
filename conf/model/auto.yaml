# @package _global_
# The default on your own tables: rgsn-plus and boosted trees, blended as validation says.
defaults: [rgsn-plus, _self_]
model: {name: auto}
tricks: {trees: true}
