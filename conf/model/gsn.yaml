# @package _global_
# R-GSN's layer on one relation. The paper's parameter count implies that W and S are one matrix.
defaults: [/recipe/adam, _self_]
model:
  name: gsn
  family: homogeneous
  within: sim_attn
  across: sum  # SIM has nothing to choose between
  own: tied
  input_norm: false
  input_width: 128
  depth: 2
  width: 128
  head: true
tricks: {norm: true}
