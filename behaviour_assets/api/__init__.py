"""Load, call the analysis, store or return. The one path for notebooks, commands, pages and assets."""
