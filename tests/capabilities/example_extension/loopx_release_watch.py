from pathlib import Path

from loopx.capabilities.api import AddTodo, Capability, Extension, Observe, Provider, Setting


def read_version(view):
    file = Path(view.root, view.settings["file"])
    return file.read_text().strip() if file.exists() else None


def decide(view, version):
    if not version.replace(".", "").isdigit():
        raise ValueError("expected a version such as 1.2")
    yield Observe(f"release:{version}")
    yield Observe("release:latest", {"version": version}, [f"The current version is {version}."])
    yield AddTodo(key=version, title=f"Write the release notes for {version}")


extension = Extension(
    capabilities=[
        Capability("release", "Ask for release notes.", decide, [Setting("file", "The version.", "VERSION")])
    ],
    providers=[Provider("version_file", "release", read_version)],
    permissions=["observe", "add_todo"],
)
