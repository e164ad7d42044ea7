# TPC-H, where the people are its customers, and no max_rows is declared.
version: 1
budget: {epsilon: 1e15}
tables:
  orders:
    privacy_unit: o_custkey
    columns: {o_orderkey: {type: integer}, o_custkey: {type: integer}}
  lineitem:
    privacy_unit: {via: l_orderkey, references: orders.o_orderkey}
    columns:
      l_orderkey: {type: integer}
      l_quantity: {type: decimal, nullable: false, lower: 0, upper: 50}
