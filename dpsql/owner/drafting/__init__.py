"""`dpsql init`: a schema file drafted from the data's structure, never from its exact values."""
