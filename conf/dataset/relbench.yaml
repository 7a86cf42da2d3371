# @package _global_
# A folder in RelBench's format: dataset=relbench dataset.path=rel-f1 dataset.task=driver-dnf
defaults: [tables, _self_]
dataset: {name: relbench, recipe: relbench}
