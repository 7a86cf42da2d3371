# conda env create -f environment.yml && conda activate rgsn
name: rgsn
channels: [conda-forge]
dependencies:
  - python=3.11
  - make
  - pip
  - pytorch=2.13  # conda picks its CPU or CUDA build by the machine's driver
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
