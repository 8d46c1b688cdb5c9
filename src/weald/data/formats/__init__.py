"""One module for each family of table and vector files, reading and writing Arrow tables."""
