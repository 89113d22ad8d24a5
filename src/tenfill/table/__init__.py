"""From a table of labels and values to codes under one schema, and back."""
