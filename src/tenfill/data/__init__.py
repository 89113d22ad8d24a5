"""From labelled rows to integer coordinates, and the ways of holding and splitting them."""
