# The caps cut about one user in a hundred, who between them hold a fifth of the rows.
version: 1
budget: {epsilon: 1.0e+15, delta: 0.5, query_delta: 1.0e-6}
tables:
  pages:
    public: true
    columns: {id: {type: integer, unique: true}, section: {type: text}, path: {type: text}}
  users:
    privacy_unit: id
    max_rows: 1
    columns:
      id: {type: integer}
      country: {type: text, values: [US, DE, IN, BR, JP, FR, GB, NG]}
      plan: {type: text, values: [free, plus, team]}
      age: {type: integer, lower: 18, upper: 80}
      joined: {type: date, lower: 2024-01-01, upper: 2025-12-31}
  visits:
    privacy_unit: user_id
    max_rows: 40
    columns:
      id: {type: integer, unique: true}
      user_id: {type: integer}
      started: {type: timestamp, lower: 2026-01-01, upper: 2026-12-31}
      device: {type: text, values: [phone, desktop, tablet]}
      channel: {type: text, values: [search, direct, social, email, ads]}
      seconds: {type: integer, lower: 0, upper: 1800}
  events:
    privacy_unit: user_id
    max_rows: 250
    columns:
      visit_id: {type: integer}
      user_id: {type: integer}
      happened: {type: timestamp, lower: 2026-01-01, upper: 2026-12-31}
      kind: {type: text, values: [view, click, search, cart, purchase]}
      page_id: {type: integer}
      load_ms: {type: float, lower: 0, upper: 3000}
      revenue: {type: decimal, lower: 0, upper: 250}
      referrer: {type: text}
