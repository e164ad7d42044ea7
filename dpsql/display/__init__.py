"""What people see: answers, forecasts, budgets and errors as text, for every command."""
