# @package _global_
# Plain Adam on full batches, as in OGB's examples. The baselines start from this.
model: {input_width: null, dropout: 0.5, head: false}
tricks: {norm: false, ft: false, flag: false}
sampler: {name: full}
optimizer: {lr: 0.01, eps: 1.0e-8, weight_decay: 0.0}
train: {epochs: 200, patience: 30}
