version: 1
budget:
  epsilon: 1e15
tables:
  people:
    privacy_unit: row
    columns:
      age: {type: integer, nullable: false, lower: 0, upper: 100}
      sex: {type: integer, nullable: false, values: [0, 1]}
  copies:
    description: The people 1,000 times over, so that one query gives 1,000 independent draws
    privacy_unit: row
    columns:
      age: {type: integer, nullable: false, lower: 0, upper: 100}
      copy: {type: integer, nullable: false, lower: 0, upper: 999}
