# @package _global_
# FLAG's three passes, each with its own dropout, without its perturbation.
tricks: {flag: true, flag_step: 0.0}
