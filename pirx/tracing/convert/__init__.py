"""Source conversion: rewrites a Python function so that its control flow and operations call the tracer."""
