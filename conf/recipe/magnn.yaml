# @package _global_
# The training that MAGNN's paper, and Table 6 after it, gives every model.
model: {width: 64, head: true}
tricks: {norm: false, ft: false, flag: false}
optimizer: {lr: 0.005, eps: 1.0e-8, weight_decay: 0.001, decoupled: false}
train: {epochs: 100, patience: 30, select_by: loss}
