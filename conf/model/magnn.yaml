# @package _global_
# Fu et al., 2020: its recipe for IMDB there, and its recipe for DBLP elsewhere.
defaults: [/recipe/magnn, _self_]
model:
  name: magnn
  family: magnn
  metapaths: ${dataset.metapaths}
  depth: ${rgsn.on:imdb,2,1}
  input_width: ${model.width}
  heads: 8
  input_dropout: 0.5
  attention_dropout: 0.5
sampler:
  name: ${rgsn.on:imdb,full,instances}
  batch_size: ${rgsn.on:dblp,8,128}
  fanouts: [100]
evaluation:
  protocol: ${rgsn.on:imdb,global,sampled}
  batch_size: 512
