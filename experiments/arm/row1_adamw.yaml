# @package _global_
# The same network with the other rows' optimiser: the factorial's cell with everything off.
model: {within: mean, across: sum}
tricks: {norm: false, ft: false, flag: false}
train:
  early_stopping: ${rgsn.on:ogbn-mag,false,true}
