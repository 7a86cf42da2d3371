# The published numbers are from Table 4 of Wu, Jiang and Liu, 2021.
name: table4
title: Ablation of R-GSN
datasets: [ogbn-mag]
seeds: 10
figure: figure6
marks:
  SIM-ATTN: model.within
  SIM: model.across
  Norm: tricks.norm
  FT: tricks.ft
  FLAG: tricks.flag
contrasts:
  - {row: rgcn1, against: rgcn, isolates: Norm and the optimiser}
  - {row: rgcn2, against: rgcn1, isolates: FT}
  - {row: rgsn2, against: rgsn1, isolates: FT}
  - {row: rgcn3, against: rgcn2, isolates: FLAG}
  - {row: rgsn3, against: rgsn2, isolates: FLAG}
  - {row: rgsn1, against: rgcn1, isolates: SIM-ATTN and SIM}
  - {row: rgsn2, against: rgcn2, isolates: SIM-ATTN and SIM}
  - {row: rgsn3, against: rgcn3, isolates: SIM-ATTN and SIM}
  - {row: rgsn3, against: rgcn, isolates: Everything}
rows:
  - name: rgcn
    label: R-GCN
    paper: {parameters: 154366772, valid: [47.61, 0.68], test: [46.78, 0.67]}
  - name: rgcn1
    label: R-GCN(1+)
    marks: [Norm]
    paper: {parameters: 154370340, valid: [49.86, 0.29], test: [48.83, 0.50]}
  - name: rgcn2
    label: R-GCN(2+)
    marks: [Norm, FT]
    paper: {parameters: 154370340, valid: [50.72, 0.27], test: [49.66, 0.37]}
  - name: rgcn3
    label: R-GCN(3+)
    marks: [Norm, FT, FLAG]
    paper: {parameters: 154370340, valid: [51.04, 0.48], test: [49.74, 0.47]}
  - name: rgsn1
    label: R-GSN(1+)
    marks: [SIM-ATTN, SIM, Norm]
    paper: {parameters: 154373028, valid: [50.43, 0.46], test: [49.26, 0.40]}
  - name: rgsn2
    label: R-GSN(2+)
    marks: [SIM-ATTN, SIM, Norm, FT]
    paper: {parameters: 154373028, valid: [51.33, 0.35], test: [50.10, 0.42]}
  - name: rgsn3
    label: R-GSN(3+)
    marks: [SIM-ATTN, SIM, Norm, FT, FLAG]
    paper: {parameters: 154373028, valid: [51.82, 0.41], test: [50.32, 0.37]}
