"""From rules to people: what each kind of rule observes, the messages, the outbox, and a replay."""
