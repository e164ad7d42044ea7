"""From noisy cells to the answer. All of it reads released values alone, and so is free."""
