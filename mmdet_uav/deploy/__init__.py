"""Export, int8, and the cost of a model."""
