# @package _global_
defaults:
  - override /model: metapath2vec
model: {dropout: 0.0}
train:
  epochs: ${rgsn.on:ogbn-mag,500,200}
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
