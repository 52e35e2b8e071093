"""Pure decisions: a snapshot, a request and a time give a change or a refusal."""
