# conda env create -f environment.yml && conda activate rgsn
name: rgsn
channels: [conda-forge]
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
