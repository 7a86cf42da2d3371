# Cora with Planetoid's split. Copy this file to the tables' folder as graph.yaml.
nodes:
  paper: {file: paper.csv.gz, id: id, numeric: ["word_*"]}
edges:
  - {file: cites.csv, relation: cites, source: {node: paper, column: a}, target: {node: paper, column: b}}
predict: {node: paper, label: topic, split: split}
