"""The observation graph, whose wedges carry each mode's factor space."""
