"""The long fault run: `python -m benchmarks.faults`."""
