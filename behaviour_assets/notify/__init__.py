"""Messages and the channels that carry them. Nothing here keeps state."""
