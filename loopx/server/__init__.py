"""The loopback coordinator: the operations over HTTP, a live stream, and the dashboard."""
