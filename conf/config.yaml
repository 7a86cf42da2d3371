# The options and their defaults are in rgsn/settings.py and rgsn/environment.py;
# `rgsn train --cfg job` lists them.
# Later entries win: the data set, then the model, then a table's row, then the command line.
# ${rgsn.on:imdb,A,B} is A on that data set and B on any other.
defaults:
  - schema
  - _self_
  - dataset: mini-mag
  - model: rgsn
  - row: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# A run makes its own folder, named after what decides its result.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${paths.runs}/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
  job:
    chdir: false
