# @package _global_
# The depth was chosen on R-GSN(2+)'s validation scores, and the best meta-path on GCN's and GAT's.
dataset:
  name: imdb
  metapaths:
    - movie/director/movie
    - movie/actor/movie
    - director/movie/director
    - director/movie/actor/movie/director
    - actor/movie/actor
    - actor/movie/director/movie/actor
  best_metapath: [movie/director/movie]
model: {depth: 4}
sampler: {name: full}
train: {epochs: 150, patience: 30}
