"""List the demo's tables and columns through ODBC, and run a query with a parameter.

Needs PostgreSQL's ODBC driver, and `pip install pyodbc`:

    PGUSER=analyst PGPASSWORD=... python odbc.py 127.0.0.1 5433
"""

import os
import sys

import pyodbc

host, port = sys.argv[1:]
connection = pyodbc.connect(
    driver="{PostgreSQL Unicode}",
    server=host,
    port=port,
    database="shop",
    uid=os.environ["PGUSER"],
    pwd=os.environ["PGPASSWORD"],
)
print("psqlODBC", connection.getinfo(pyodbc.SQL_DRIVER_VER))
cursor = connection.cursor()

for table in cursor.tables():
    print(f"{table.table_schem}.{table.table_name}: {table.table_type}")
for column in cursor.columns(table="orders"):
    print(f"orders.{column.column_name}: {column.type_name}")

sql = "SELECT region, AVG(spent) FROM customers WHERE age >= ? GROUP BY region ORDER BY region"
for region, mean in cursor.execute(sql, 40):
    print(f"{region}: {mean:.0f}")
connection.close()
