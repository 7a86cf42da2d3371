# @package _global_
# FT's starting values for the featureless types, without the input dropout that comes with it.
tricks: {ft: true, ft_dropout: 0.0}
