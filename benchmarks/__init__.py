"""Speed, memory and accuracy against their targets. Run `python -m benchmarks --help`."""
