from tests.forge_api import github  # noqa: F401
