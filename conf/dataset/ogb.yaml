# @package _global_
# A folder of yours in OGB's node-property format: dataset=ogb dataset.name=FOLDER_IN_PATHS_DATA
defaults: [tables, _self_]
dataset:
  name: ???
  recipe: ogb
