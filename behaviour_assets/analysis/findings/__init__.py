"""What moved between two samples, in which segment, and whether traffic or behaviour moved it."""
