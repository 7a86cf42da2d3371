# @package _global_
# Schlichtkrull et al., 2018, as in OGB's baseline: no basis decomposition.
model: {name: rgcn, within: mean, across: sum}
tricks: {norm: false, ft: false, flag: false}
