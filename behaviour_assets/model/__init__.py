"""Table schemas, the counter catalogue, the cut and the settings. Imports no other part of the package."""
