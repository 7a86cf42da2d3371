# @package _global_
# OGB's baseline, whose published number the paper copies: plain Adam, and no early stop.
defaults:
  - override /model: rgcn
model:
  head: ${rgsn.on:ogbn-mag,false,true}
optimizer: {lr: 0.01, eps: 1.0e-8, weight_decay: 0.0}
train:
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
