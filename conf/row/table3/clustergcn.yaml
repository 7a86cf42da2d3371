# @package _global_
defaults:
  - override /model: clustergcn
model:
  head: ${rgsn.on:ogbn-mag,false,true}
train:
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
