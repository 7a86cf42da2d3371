# @package _global_
# Wang et al., 2019, with the meta-paths' scores averaged over the nodes.
defaults: [/recipe/magnn, _self_]
model:
  name: han
  family: han
  metapaths: ${dataset.metapaths}
  depth: 1
  input_width: null
  heads: 8
  dropout: 0.5
  attention_dropout: 0.5
sampler: {name: full}
