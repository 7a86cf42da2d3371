# The published numbers are from Table 3 of Wu, Jiang and Liu, 2021.
name: table3
title: Node classification
datasets: [ogbn-mag]
notes:
  - >-
    The paper's 1,495,901 parameters for both GCN and GraphSAGE cannot be derived: at equal widths the
    two cannot have one count. OGB's recipes, used here, give 122,717 and 244,829 on ogbn-mag.
  - MetaPath2vec's count includes the target type's embeddings alone, as the paper's does.
rows:
  - name: mlp
    label: MLP
    paper: {parameters: 188509, valid: [26.26, 0.16], test: [26.92, 0.26]}
  - name: gcn
    label: GCN
    paper: {parameters: 1495901, valid: [29.53, 0.22], test: [30.43, 0.25]}
  - name: graphsage
    label: GraphSAGE
    paper: {parameters: 1495901, valid: [30.70, 0.19], test: [31.53, 0.15]}
  - name: metapath2vec
    label: MetaPath2vec
    paper: {parameters: 94479069, valid: [35.06, 0.17], test: [35.44, 0.36]}
  - name: clustergcn
    label: ClusterGCN
    paper: {parameters: 154366772, valid: [38.40, 0.31], test: [37.32, 0.37]}
  - name: sign
    label: SIGN
    paper: {parameters: 3724645, valid: [40.68, 0.10], test: [40.46, 0.12]}
  - name: rgcn
    label: R-GCN
    overlay: table4/rgcn
    paper: {parameters: 154366772, valid: [47.61, 0.68], test: [46.78, 0.67]}
  - name: graphsaint
    label: GraphSAINT
    paper: {parameters: 154366772, valid: [48.37, 0.26], test: [47.51, 0.22]}
  - name: hgt
    label: HGT
    paper: {parameters: 21173389, valid: [49.89, 0.47], test: [49.27, 0.61]}
  - name: rgsn
    label: R-GSN
    overlay: table4/rgsn3
    paper: {parameters: 154373028, valid: [51.82, 0.41], test: [50.32, 0.37]}
