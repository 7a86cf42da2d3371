# The published numbers are from Table 1 of Wu, Jiang and Liu, 2021.
name: table1
title: Nodes
layout: nodes
datasets: [ogbn-mag]
counts:
  paper: 736389
  author: 1134649
  institution: 8740
  field_of_study: 59965
