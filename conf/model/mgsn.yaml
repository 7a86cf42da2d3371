# @package _global_
# The four-step layer with meta-paths as relations. docs/reproduction.md says what is inferred.
# Table 6's rows leave out the own term. Here it stays, since not every meta-path leads back to a node.
defaults: [/recipe/magnn, _self_]
model:
  name: mgsn
  family: metapath
  metapaths: ${dataset.metapaths}
  within: sim
  across: sim
  depth: ${rgsn.on:imdb,2,1}
  input_width: 64
  activation: elu
  input_dropout: 0.5
  dropout: 0.5
sampler:
  name: ${rgsn.on:dblp,seeds,full}  # there the last layer need not run for nodes without a label
  batch_size: 400
