# @package _global_
# rgsn-plus. As the rule sets it.
