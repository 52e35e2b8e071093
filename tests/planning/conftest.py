from tests.planning.planner import agent, drafted  # noqa: F401
