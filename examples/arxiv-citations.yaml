# ogbn-arxiv's citations without its text features. Copy this file to the tables' folder as graph.yaml.
nodes:
  paper: {file: paper.csv.gz, id: id}
edges:
  - {file: cites.csv.gz, relation: cites, source: {node: paper, column: citing}, target: {node: paper, column: cited}}
predict: {node: paper, label: category, split: split}
