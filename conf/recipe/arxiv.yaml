# @package _global_
# Table 5's shape and training. The paper gives no patience.
model: {depth: 3, width: 128}
train:
  epochs: ${rgsn.on:ogbn-arxiv,500,200}
  patience: ${rgsn.on:ogbn-arxiv,100,30}
