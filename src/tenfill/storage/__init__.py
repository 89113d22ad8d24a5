"""Files that appear whole or not at all, and the format of saved models."""
