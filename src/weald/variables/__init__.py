"""Turn locations into variables: layers, derived variables, and the geometry that they rest on."""
