"""The compiled loops over tables of factors, written once for every width of vector."""
