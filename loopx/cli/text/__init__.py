"""Results as text for people. Module NOUN renders the commands under that noun."""
