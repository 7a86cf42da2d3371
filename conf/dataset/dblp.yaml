# @package _global_
# Depth and dropout were chosen on R-GSN(2+)'s validation scores, and the best meta-path on GCN's and GAT's.
dataset:
  name: dblp
  metapaths:
    - author/paper/author
    - author/paper/term/paper/author
    - author/paper/venue/paper/author
  best_metapath: [author/paper/venue/paper/author]
model: {depth: 3, dropout: 0.7}
sampler: {name: full}
train: {epochs: 150, patience: 30}
