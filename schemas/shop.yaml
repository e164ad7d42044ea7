# The made-up shop of `dpsql demo`. Bounds and values are what the owner can state without
# looking at any customer. The table also has id and email, which do not exist for analysts.
version: 1
budget:
  epsilon: 10
  delta: 1.0e-5
  query_epsilon: 0.5
  query_delta: 1.0e-7
tables:
  customers:
    description: Everyone with an account
    privacy_unit: row
    columns:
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
