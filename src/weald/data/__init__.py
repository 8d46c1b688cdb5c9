"""Read and write users' tables, vector layers and rasters."""
