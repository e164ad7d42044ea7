# TPC-H, where the people are its orders, and no max_rows is declared.
version: 1
budget: {epsilon: 1e15}
tables:
  lineitem:
    privacy_unit: l_orderkey
    columns:
      l_orderkey: {type: integer}
