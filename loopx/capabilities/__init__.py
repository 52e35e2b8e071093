"""Domain plug-ins. A provider observes the outside world, and its capability proposes changes."""
