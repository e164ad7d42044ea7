# The made-up shop of `dpsql demo`. Bounds and values are what the owner can state without
# looking at any customer. The customers also have an email, which does not exist for analysts.
version: 1
budget:
  epsilon: 10
  delta: 1.0e-5
  query_epsilon: 0.5
  query_delta: 1.0e-7
  # An account stays in its region, so queries about different regions share their cost.
  partition_by: [customers.region]
tables:
  customers:
    description: Everyone with an account
    privacy_unit: id
    max_rows: 1
    columns:
      id: {type: integer}
      joined: {type: date, lower: 2021-01-01, upper: 2025-12-31, nullable: false}
      age: {type: integer, lower: 18, upper: 90, description: NULL if not given}
      region: {type: text, values: [north, east, south, west], nullable: false}
      # No list of towns is public, so a town is shown only if many customers live there.
      town: {type: text}
      plan: {type: text, values: [free, plus, premium], nullable: false}
      newsletter: {type: boolean, nullable: false}
      visits: {type: integer, lower: 0, upper: 100, nullable: false, description: In the last year}
      # A few customers spend more. They count as 3000, which keeps the noise small.
      spent: {type: decimal, lower: 0, upper: 3000, nullable: false, description: In the last year}
      rating: {type: integer, lower: 1, upper: 5, description: NULL if not given}
      churned: {type: boolean, nullable: false, description: Closed the account}
  orders:
    description: Last year's orders
    privacy_unit: customer_id
    # A few customers order more. Their orders are weighted down to 20 in all.
    max_rows: 20
    columns:
      id: {type: integer}
      customer_id: {type: integer}
      placed: {type: date, lower: 2025-01-01, upper: 2025-12-31, nullable: false}
      channel: {type: text, values: [web, app, phone], nullable: false}
  items:
    description: The lines of each order
    privacy_unit: {via: order_id, references: orders.id}
    max_rows: 40
    columns:
      order_id: {type: integer}
      product: {type: text}
      quantity: {type: integer, lower: 1, upper: 3, nullable: false}
  products:
    description: The catalogue
    public: true
    columns:
      name: {type: text, unique: true}
      category: {type: text}
      price: {type: decimal}
