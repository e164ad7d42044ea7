# In each table 1% of the people hold half of the rows, and no max_rows is declared.
version: 1
budget: {epsilon: 1e15}
tables:
  many: &visits
    privacy_unit: person
    columns:
      person: {type: integer}
  few: *visits
