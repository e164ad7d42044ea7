"""From SQL text to a plan: the measurements, and the SQL that runs on their noisy results."""
