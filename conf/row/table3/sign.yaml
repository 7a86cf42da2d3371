# @package _global_
defaults:
  - override /model: sign
train:
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
tricks: {degrees: false}
