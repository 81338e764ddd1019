"""Run each as `python -m benchmarks.NAME` from the repository's root. docs/benchmarks.md has the results."""
