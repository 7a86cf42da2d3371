# The published numbers are from Table 6 of Wu, Jiang and Liu, 2021.
name: table6
title: SVM on the embeddings
layout: svm
datasets: [imdb, dblp]
rows:
  - {name: gcn, label: GCN}
  - {name: gat, label: GAT}
  - {name: han, label: HAN}
  - {name: magnn, label: MAGNN}
  - {name: mgsn_mean, label: M-GSN Mean}
  - {name: mgsn_mean_n, label: M-GSN Mean(N)}
  - {name: mgsn_sim, label: M-GSN Sim}
  - {name: mgsn_sim_n, label: M-GSN Sim(N)}
contrasts:
  - {row: gat, against: gcn}
  - {row: han, against: gat}
  - {row: magnn, against: han}
  - {row: mgsn_mean, against: magnn}
  - {row: mgsn_mean_n, against: magnn}
  - {row: mgsn_sim, against: magnn}
  - {row: mgsn_sim_n, against: magnn}
  - {row: mgsn_sim, against: mgsn_mean}
  - {row: mgsn_sim_n, against: mgsn_mean_n}
  - {row: mgsn_mean_n, against: mgsn_mean}
  - {row: mgsn_sim_n, against: mgsn_sim}
notes:
  - The paper prints MAGNN twice, as its own paper reports it and as R-GSN's authors reproduced it.
# Macro-F1 and then micro-F1, each at 20, 40, 60 and 80 percent.
svm:
  imdb:
    GCN: [52.73, 53.67, 54.24, 54.77, 52.80, 53.76, 54.23, 54.63]
    GAT: [53.64, 55.50, 56.46, 57.43, 53.64, 55.56, 56.47, 57.40]
    HAN: [56.19, 56.15, 57.29, 58.51, 56.32, 57.32, 58.42, 59.24]
    MAGNN paper: [59.35, 60.27, 60.66, 61.44, 59.60, 60.50, 60.88, 61.53]
    MAGNN repro: [58.41, 59.44, 59.91, 60.20, 58.42, 59.51, 59.96, 60.28]
    M-GSN Mean: [61.04, 61.28, 61.47, 61.92, 61.08, 61.40, 61.55, 62.01]
    M-GSN Mean(N): [60.67, 61.36, 61.50, 61.82, 60.81, 61.52, 61.65, 61.98]
    M-GSN Sim: [61.01, 61.34, 61.59, 62.04, 61.03, 61.44, 61.66, 62.14]
    M-GSN Sim(N): [60.74, 61.36, 61.48, 61.81, 60.87, 61.53, 61.61, 61.97]
  dblp:
    GCN: [88.00, 89.00, 89.43, 89.98, 88.51, 89.22, 89.57, 90.33]
    GAT: [91.05, 91.24, 91.42, 91.73, 91.61, 91.77, 91.97, 92.24]
    HAN: [91.69, 91.96, 92.14, 92.50, 92.33, 92.57, 92.72, 93.23]
    MAGNN paper: [93.13, 93.23, 93.57, 94.10, 93.61, 93.68, 93.99, 94.47]
    MAGNN repro: [92.61, 93.04, 93.23, 93.38, 93.16, 93.53, 93.73, 93.85]
    M-GSN Mean: [93.33, 93.49, 93.60, 93.59, 93.82, 93.95, 94.08, 94.04]
    M-GSN Mean(N): [93.78, 93.84, 93.93, 93.90, 94.22, 94.25, 94.35, 94.31]
    M-GSN Sim: [92.95, 93.11, 93.32, 93.40, 93.48, 93.60, 93.82, 93.86]
    M-GSN Sim(N): [93.84, 93.92, 93.96, 93.99, 94.28, 94.32, 94.38, 94.38]
