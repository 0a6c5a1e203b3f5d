"""The thread score audit: which thread a row is of, the evidence for each thread, and its state."""
