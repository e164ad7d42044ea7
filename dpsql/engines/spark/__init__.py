"""Measurements in Spark. Nothing here is imported unless the data is there."""
