# TPC-H, where the people are its customers. Bounds follow from how TPC-H is generated.
version: 1
budget:
  epsilon: 1e15
  delta: 0.5  # no privacy at all, but enough for every repeat
  query_delta: 1e-6
tables:
  region:
    public: true
    columns:
      r_regionkey: &key {type: integer, unique: true}
      r_name: &text {type: text}
  nation:
    public: true
    columns: {n_nationkey: *key, n_regionkey: &integer {type: integer}, n_name: *text}
  part:
    public: true
    columns:
      p_partkey: *key
      p_size: *integer
      p_retailprice: &decimal {type: decimal}
      p_name: *text
      p_mfgr: *text
      p_brand: *text
      p_type: *text
      p_container: *text
  supplier:
    public: true
    columns:
      s_suppkey: *key
      s_nationkey: *integer
      s_acctbal: *decimal
      s_name: *text
      s_address: *text
      s_phone: *text
      s_comment: *text
  partsupp:
    public: true
    columns:
      ps_partkey: *integer
      ps_suppkey: *integer
      ps_availqty: *integer
      ps_supplycost: {<<: *decimal, lower: 0, upper: 1000}
  customer:
    privacy_unit: c_custkey
    max_rows: 1
    columns:
      c_custkey: *integer
      c_name: *text
      c_address: *text
      c_phone: *text
      c_comment: *text
      c_nationkey: &whole {type: integer, nullable: false, lower: 0, upper: 24}
      c_acctbal: {type: decimal, nullable: false, lower: -1000, upper: 10000}
      c_mktsegment: &label
        type: text
        nullable: false
        values: [AUTOMOBILE, BUILDING, FURNITURE, HOUSEHOLD, MACHINERY]
  orders:
    privacy_unit: o_custkey
    max_rows: 40
    columns:
      o_orderkey: *integer
      o_custkey: *integer
      o_clerk: *text
      o_comment: *text
      o_shippriority: {<<: *integer, values: [0]}
      o_totalprice: &amount {type: decimal, nullable: false, lower: 0, upper: 600000}
      o_orderdate: &day {type: date, nullable: false, lower: 1992-01-01, upper: 1998-08-02}
      o_orderstatus: {<<: *label, values: [F, O, P]}
      o_orderpriority: {<<: *label, values: [1-URGENT, 2-HIGH, 3-MEDIUM, 4-NOT SPECIFIED, 5-LOW]}
  lineitem:
    privacy_unit: {via: l_orderkey, references: orders.o_orderkey}
    max_rows: 280  # 7 lines in each of 40 orders
    columns:
      l_orderkey: *integer
      l_partkey: *integer
      l_suppkey: *integer
      l_linenumber: {<<: *whole, lower: 1, upper: 7}
      l_extendedprice: {<<: *amount, upper: 105000}
      l_quantity: {<<: *amount, upper: 50}
      l_discount: {<<: *amount, upper: 0.1}
      l_tax: {<<: *amount, upper: 0.08}
      l_shipdate: &later {<<: *day, upper: 1998-12-31}
      l_commitdate: *later
      l_receiptdate: *later
      l_returnflag: {<<: *label, values: [A, N, R]}
      l_linestatus: {<<: *label, values: [F, O]}
      l_shipmode: {<<: *label, values: [AIR, FOB, MAIL, RAIL, REG AIR, SHIP, TRUCK]}
      l_shipinstruct: {<<: *text, values: [COLLECT COD, DELIVER IN PERSON, NONE, TAKE BACK RETURN]}
