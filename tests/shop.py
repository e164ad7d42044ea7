"""A small shop whose people have many rows, in several tables, and all stay within their caps."""

TABLES = """
    customers:
      privacy_unit: id
      max_rows: 1
      columns:
        id: {type: integer}
        segment: {type: text, values: [retail, trade]}
        country: {type: integer}
        age: {type: integer, lower: 0, upper: 100}
        town: {type: text}
    orders:
      privacy_unit: customer
      max_rows: 6
      columns:
        id: {type: integer}
        customer: {type: integer}
        status: {type: text, values: [new, paid, sent]}
        total: {type: decimal, lower: -50, upper: 200}
        weight: {type: float, lower: 0, upper: 10}
        placed: {type: date, lower: 2020-01-01, upper: 2022-12-31}
        coupon: {type: text}
    items:
      privacy_unit: {via: order_id, references: orders.id}
      max_rows: 18
      columns:
        order_id: {type: integer}
        product: {type: integer}
        quantity: {type: integer, lower: 1, upper: 5}
    countries:
      public: true
      columns:
        code: {type: integer, unique: true}
        name: {type: text}
        region: {type: text}
    products:
      public: true
      columns:
        sku: {type: integer, unique: true}
        price: {type: decimal}
    tags:
      public: true
      columns:
        sku: {type: integer}
        tag: {type: text}
"""

CREATE = """
    CREATE TEMP MACRO pick(i, salt, n) AS (md5_number_lower(i || salt) % n)::INTEGER;
    CREATE TEMP MACRO seldom_null(i, salt, x) AS CASE WHEN pick(i, salt, 8) > 0 THEN x END;
    CREATE TABLE customers (
        id INTEGER, segment VARCHAR, country INTEGER, age INTEGER, town VARCHAR COLLATE NOCASE);
    INSERT INTO customers
        SELECT i, ['retail', 'trade'][1 + pick(i, 's', 2)], seldom_null(i, 'n', pick(i, 'c', 4)),
            seldom_null(i, 'm', 18 + pick(i, 'a', 60)), ['red', 'ely'][1 + pick(i, 't', 2)]
        FROM range(200) t(i);
    CREATE TABLE orders AS
        SELECT i AS id, i // 6 AS customer, ['new', 'paid', 'sent'][1 + pick(i, 's', 3)] AS status,
            seldom_null(i, 'n', pick(i, 't', 1000) / 4 - 50)::DECIMAL(9,2) AS total,
            pick(i, 'w', 80) / 8 AS weight, DATE '2020-01-01' + pick(i, 'p', 1095) AS placed,
            'code ' || pick(i, 'c', 4) AS coupon
        FROM range(1200) t(i) WHERE i % 6 < pick(i // 6, 'orders', 7);
    CREATE TABLE items AS
        SELECT id AS order_id, pick(3 * id + j, 'p', 6) AS product,
            seldom_null(3 * id + j, 'n', 1 + pick(3 * id + j, 'q', 5)) AS quantity
        FROM orders, range(3) t(j) WHERE j < pick(id, 'items', 4);
    CREATE TABLE countries AS FROM (VALUES
        (0, 'Chad', 'south'), (1, 'Peru', 'south'), (2, 'Laos', 'east'), (9, 'Oman', 'west')
    ) t(code, name, region);
    CREATE TABLE products AS SELECT i AS sku, (2.5 * i)::DECIMAL(6,2) AS price FROM range(7) t(i);
    CREATE TABLE tags AS FROM (VALUES
        (0, 'red'), (0, 'big'), (0, 'RED'), (1, 'red'), (2, 'big'), (NULL, 'odd')
    ) t(sku, tag)
"""
