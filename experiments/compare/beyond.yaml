title: rgsn-plus and its three ideas
labels:
  plus: rgsn-plus
  no_paths: without meta-path features
  labels: with labels
  no_labels: without labels
  no_stages: without self-training
contrasts:
  - {row: plus, against: no_paths, isolates: Meta-path features}
  - {row: plus, against: no_labels, isolates: Propagated labels}
  - {row: labels, against: plus, isolates: Propagated labels}
  - {row: plus, against: no_stages, isolates: Self-training}
