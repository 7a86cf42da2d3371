# @package _global_
defaults:
  - /recipe/magnn
  - override /model: gat
# Two layers, of which the hidden one goes to the SVM.
model:
  metapaths: ${dataset.best_metapath}
  head: false
  input_dropout: 0.5
  attention_dropout: 0.5
evaluation: {svm: true}
tricks: {degrees: false}
