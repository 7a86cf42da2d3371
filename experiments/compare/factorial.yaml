title: The paper's five ingredients
marks:
  SIM-ATTN: model.within
  SIM: model.across
  Norm: tricks.norm
  FT: tricks.ft
  FLAG: tricks.flag
notes:
  - All cells share one optimiser, depth and dropout. None was tuned for itself.
  - A main effect also averages over the cells without Norm, which the paper never runs. The interactions show what that changes.
notes_on:
  imdb:
    - Every node type of IMDB has features, so FT has nothing to fill in. Here it is its input dropout alone.
  dblp:
    - On DBLP, FT is its input dropout and the starting values of the 20 venues, the only nodes without features.
