"""A dashboard on TPC-H. Each chart is filtered to the market segment given as `$segment`."""

SEGMENTS = ("AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY")
REFRESHES = 20

_CUSTOMERS = "customer WHERE c_mktsegment = $segment"
_ORDERS = "orders JOIN customer ON c_custkey = o_custkey WHERE c_mktsegment = $segment"
_NATIONS = """orders JOIN customer ON c_custkey = o_custkey
    JOIN nation ON n_nationkey = c_nationkey WHERE c_mktsegment = $segment"""
_ITEMS = """lineitem JOIN orders ON o_orderkey = l_orderkey
    JOIN customer ON c_custkey = o_custkey WHERE c_mktsegment = $segment"""

CHARTS = {
    "customers": f"SELECT COUNT(*) FROM {_CUSTOMERS}",
    "median balance": f"SELECT MEDIAN(c_acctbal) FROM {_CUSTOMERS}",
    "balances": f"SELECT floor(c_acctbal / 1000), COUNT(*) FROM {_CUSTOMERS} GROUP BY 1",
    "customers by dialling code, an undeclared key": f"""
        SELECT left(c_phone, 2), COUNT(*) FROM {_CUSTOMERS} GROUP BY 1""",
    "sales": f"SELECT SUM(o_totalprice), AVG(o_totalprice), COUNT(*) FROM {_ORDERS}",
    "active customers": f"SELECT COUNT(DISTINCT o_custkey) FROM {_ORDERS}",
    "sales by month": f"""
        SELECT date_trunc('month', o_orderdate), SUM(o_totalprice) FROM {_ORDERS} GROUP BY 1""",
    "running sales": f"""
        SELECT date_trunc('month', o_orderdate) AS month,
            SUM(SUM(o_totalprice)) OVER (ORDER BY month)
        FROM {_ORDERS} GROUP BY 1""",
    "orders by priority and status": f"""
        SELECT o_orderpriority, o_orderstatus, COUNT(*) FROM {_ORDERS} GROUP BY 1, 2""",
    "sales by nation": f"SELECT n_name, SUM(o_totalprice) FROM {_NATIONS} GROUP BY 1",
    "orders by year in the top five nations": f"""
        SELECT c_nationkey, year(o_orderdate), COUNT(*) FROM {_ORDERS} AND c_nationkey IN (
            SELECT c_nationkey FROM {_CUSTOMERS} GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 5
        ) GROUP BY 1, 2""",
    "quantity by shipping mode": f"SELECT l_shipmode, SUM(l_quantity) FROM {_ITEMS} GROUP BY 1",
}
