# The published numbers are from Table 5 of Wu, Jiang and Liu, 2021.
name: table5
title: Node classification with one relation
datasets: [ogbn-arxiv]
figure: figure7
swapped: true
notes:
  - >-
    The paper's Validation and Test columns are shown as printed, but are almost certainly swapped: its
    test scores are higher in every row, and on OGB's leaderboard they are lower. Once there are runs, the charts swap them back.
rows:
  - name: mlp
    label: MLP
    paper: {parameters: 38696, valid: [54.22, 0.12], test: [56.25, 0.12]}
  - name: gcn
    label: GCN
    paper: {parameters: 38184, valid: [70.24, 0.28], test: [71.39, 0.22]}
  - name: graphsage
    label: GraphSAGE
    paper: {parameters: 76072, valid: [69.90, 0.49], test: [70.81, 0.50]}
  - name: sgc
    label: SGC
    paper: {parameters: 38184, valid: [70.43, 0.30], test: [71.51, 0.23]}
  - name: gat
    label: GAT
    paper: {parameters: 38776, valid: [70.89, 0.26], test: [71.89, 0.27]}
  - name: gsn
    label: GSN
    paper: {parameters: 39547, valid: [71.40, 0.22], test: [72.31, 0.21]}
