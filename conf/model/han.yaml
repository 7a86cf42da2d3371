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
  dropout: ${rgsn.on:imdb,0.8,0.5}  # on IMDB 0.8 is clearly better on validation
  attention_dropout: 0.5
sampler: {name: full}
