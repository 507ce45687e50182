"""The jobs of `benchmarks.why_a_tree`, one in each file."""
