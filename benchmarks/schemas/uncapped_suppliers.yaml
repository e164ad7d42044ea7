# TPC-H, where the people are its suppliers, and no max_rows is declared.
version: 1
budget: {epsilon: 1e15}
tables:
  lineitem:
    privacy_unit: l_suppkey
    columns:
      l_suppkey: {type: integer}
