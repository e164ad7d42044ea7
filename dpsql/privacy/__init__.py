"""Samplers, sensitivities, thresholds and accounting. No SQL and no I/O."""
