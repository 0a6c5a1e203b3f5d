"""The work of each asset: read what is upstream, call the analysis, check and write."""
