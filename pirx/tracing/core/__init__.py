"""The trace in progress, the registry of models, the protocol of a value, and refusals."""
