# @package _global_
defaults:
  - override /model: rgsn
model:
  head: ${rgsn.on:ogbn-mag,false,true}
tricks: {norm: true, ft: true, flag: false, degrees: false}
