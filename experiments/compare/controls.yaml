title: Controls for the optimiser, FT and FLAG
labels:
  row1: R-GCN
  row1_adamw: R-GCN with AdamW
  no_ft: R-GSN(1+)
  ft_without_dropout: FT without dropout
  ft: R-GSN(2+)
  flag_step_0: FLAG with step 0
  flag: R-GSN(3+)
contrasts:
  - {row: row1_adamw, against: row1, isolates: The optimiser}
  - {row: ft_without_dropout, against: no_ft, isolates: FT's starting values}
  - {row: ft, against: ft_without_dropout, isolates: FT's dropout}
  - {row: flag_step_0, against: ft, isolates: FLAG's extra passes}
  - {row: flag, against: flag_step_0, isolates: FLAG's perturbation}
notes:
  - R-GCN has OGB's optimiser, Adam at 0.01. Every other row has AdamW at 0.004.
notes_on:
  imdb:
    - Every node type of IMDB has features, so FT has no starting values to give.
  dblp:
    - On DBLP, FT gives starting values to the 20 venues alone.
