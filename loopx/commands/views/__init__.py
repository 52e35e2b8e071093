"""The operations behind the dashboard's views of work, agents, plans and the graph. They have no command."""
