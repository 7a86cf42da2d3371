# @package _global_
# Wu, Jiang and Liu, 2021. Like the authors' default run, this is R-GSN(2+).
model: {name: rgsn, within: sim_attn, across: sim}
tricks: {norm: true, ft: true, flag: false}
