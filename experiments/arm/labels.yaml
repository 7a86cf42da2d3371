# @package _global_
# rgsn-plus. With propagated labels, whatever the rule says.
tricks: {labels: true}
