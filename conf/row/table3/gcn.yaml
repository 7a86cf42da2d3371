# @package _global_
defaults:
  - override /model: gcn
train:
  epochs: 100
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
