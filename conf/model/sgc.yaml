# @package _global_
# Wu et al., 2019, stacked as Table 5's parameter count implies.
defaults: [/recipe/adam, _self_]
model: {name: sgc, family: sgc, depth: 2, width: 256, hops: 1}
