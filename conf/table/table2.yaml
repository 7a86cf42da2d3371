# The published numbers are from Table 2 of Wu, Jiang and Liu, 2021.
name: table2
title: Edges
layout: edges
datasets: [ogbn-mag]
counts:
  author affiliated_with institution: 1043998
  author writes paper: 7145660
  paper cites paper: 5416271
  paper has_topic field_of_study: 7505078
