# @package _global_
defaults:
  - override /model: graphsage
train:
  epochs: 100
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
