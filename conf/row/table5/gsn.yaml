# @package _global_
defaults:
  - /recipe/arxiv
  - override /model: gsn
model:
  head: ${rgsn.on:ogbn-arxiv,false,true}
tricks: {degrees: false}
