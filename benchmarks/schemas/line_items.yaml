# Each line item of TPC-H stands for one person. The bounds follow from how TPC-H is generated.
version: 1
budget:
  epsilon: 1e15
  delta: 0.5  # no privacy at all, but enough for every repeat
  query_delta: 1e-6
tables:
  lineitem:
    privacy_unit: row
    columns:
      l_partkey: {type: integer}
      l_suppkey: {type: integer}
      l_comment: {type: text}
      l_returnflag: {type: text, nullable: false, values: [A, N, R]}
      l_linestatus: {type: text, nullable: false, values: [F, O]}
      l_shipmode: {type: text, nullable: false, values: [AIR, FOB, MAIL, RAIL, REG AIR, SHIP, TRUCK]}
      l_extendedprice: {type: decimal, nullable: false, lower: 0, upper: 105000}
      l_quantity: {type: decimal, nullable: false, lower: 0, upper: 50}
      l_discount: {type: decimal, nullable: false, lower: 0, upper: 0.1}
      l_shipdate: &day {type: date, nullable: false, lower: 1992-01-01, upper: 1998-12-31}
      l_commitdate: *day
      l_receiptdate: *day
