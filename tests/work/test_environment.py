import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopx import shell
from loopx.errors import Refused
from loopx.git import Repo
from loopx.work.environment import for_folder, with_venvs
from loopx.work.isolation import require_isolation
from loopx.work.validation import Validation

INSTALL = os.environ.get("LOOPX_TEST_INSTALL") == "1"  # read now: each test gets a clean environment
installs = pytest.mark.skipif(
    not (INSTALL and shutil.which("uv")), reason="needs LOOPX_TEST_INSTALL=1 and uv"
)
# The package index's settings and uv's cache may be in the real home.
REAL_ENVIRONMENT = dict(os.environ)
SHOW = "-c 'import shop; print(shop.WHERE)'"
BACKENDS = {
    "setuptools": ("setuptools", "setuptools.build_meta", ""),
    "hatchling": ("hatchling", "hatchling.build", ""),
    "hatchling-exact": ("hatchling", "hatchling.build", "[tool.hatch.build]\ndev-mode-exact = true"),
    "flit": ("flit_core", "flit_core.buildapi", ""),
    "poetry": ("poetry-core", "poetry.core.masonry.api", ""),
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def copy_of(repo, files, place="../folder"):
    """Commit the files, and give a copy in which each says `folder` where it said `checkout`."""
    write(repo.path, {".gitignore": ".venv\nnode_modules\nbuild\n*.so\n*.egg-info\n", **files})
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add the shop")
    folder = repo.clone((repo.path / place).resolve()).path
    write(folder, {name: text.replace("checkout", "folder") for name, text in files.items()})
    return folder


def output(repo, folder, command):
    project = Repo.require(str(repo.path))
    command = with_venvs(project, str(folder), command)
    return shell.run(command, str(folder), 60, for_folder(project, str(folder))).output


def make_venv(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return next(path.glob("lib/python*/site-packages"))


def install(*command):
    subprocess.run(list(map(str, command)), env=REAL_ENVIRONMENT, check=True)


@pytest.fixture
def shop(repo, monkeypatch):
    """A copy of a checkout whose active `.venv` has what `pip install -e .` leaves for a src layout."""
    folder = copy_of(repo, {"src/shop/__init__.py": "WHERE = 'checkout'"})
    origin = {"url": repo.path.as_uri(), "dir_info": {"editable": True}}
    installed = {
        "shop.pth": f"{repo.path}/src\n",
        "shop-1.dist-info/direct_url.json": json.dumps(origin),
        "shop-1.dist-info/RECORD": "shop.pth,,\n",
    }
    write(make_venv(repo.path / ".venv"), installed)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    return folder


@pytest.mark.parametrize("python", ["python", ".venv/bin/python", ". ./.venv/bin/activate && python"])
def test_an_editable_install_leads_to_the_folder(repo, shop, python):
    assert shell.run(f"python {SHOW}", str(shop), 60).output == "checkout"
    assert output(repo, shop, f"{python} {SHOW}") == "folder"


SPAWN = "import subprocess, sys; subprocess.run([sys.executable, 'show.py'], env={}, cwd='%s')"


@pytest.mark.parametrize(
    "script",
    [
        "PYTHONPATH=tests python show.py",
        "unset PYTHONPATH; python3 -I show.py",
        "PYTHONPATH= show",
        'env -i "$(command -v python)" show.py',
        f'python -c "{SPAWN % "."}"',
        f'"$OWN/bin/python" -c "{SPAWN % "."}"',
        '. "$VIRTUAL_ENV/bin/activate"; python -E show.py',
    ],
)
def test_a_script_that_drops_the_variables_still_imports_the_folder(repo, shop, monkeypatch, script):
    show = "import shop; print(shop.WHERE)"
    write(repo.path, {".venv/bin/show": f"#!{repo.path}/.venv/bin/python\n{show}"})
    write(shop, {"show.py": show, "check.sh": script})
    for name in ("VIRTUAL_ENV", "OWN"):
        monkeypatch.setenv(name, f"{repo.path}/.venv")
    before = sorted(repo.path.glob(".venv/**/*"))
    assert shell.run("sh check.sh", str(shop), 60).output == "checkout"
    assert output(repo, shop, "sh check.sh") == "folder"
    assert sorted(repo.path.glob(".venv/**/*")) == before


def test_an_install_in_the_users_site_leads_to_the_folder(repo, tmp_path, monkeypatch):
    folder = copy_of(repo, {"src/shop/__init__.py": "WHERE = 'checkout'"}, "../a folder")
    python = os.path.join(sys.base_prefix, "bin", "python3")
    monkeypatch.setenv("PATH", f"{Path.home()}/.local/bin:{os.path.dirname(python)}:{os.environ['PATH']}")
    site = subprocess.getoutput(f"{python} -m site --user-site")
    write(Path(site), {"shop.pth": f"{repo.path}/src\n"})
    write(Path.home(), {".local/bin/show": f"#!{python}\nimport shop; print(shop.WHERE)"})
    command = f"export PYTHONPATH=tests; python3 {SHOW}; show"
    assert shell.run(command, str(folder), 60).output == "checkout\ncheckout"
    assert output(repo, folder, command) == "folder\nfolder"


def test_a_script_that_picks_a_python_and_drops_the_variables_is_refused(repo):
    scripts = {
        "picks.sh": "conda activate shop\npytest",
        "drops.sh": "PYTHONPATH=tests pytest",
        "both.sh": ". ~/envs/shop/bin/activate\nsh drops.sh",
    }
    copy_of(repo, {"pyproject.toml": "", "src/shop.py": "", **scripts})
    project = Repo.require(str(repo.path))
    require_isolation(project, ["sh picks.sh", "sh drops.sh"], None)
    with pytest.raises(Refused, match="picks its own Python with `~/envs/shop/bin/`"):
        require_isolation(project, ["sh both.sh"], None)


def test_code_that_the_work_deletes_is_not_found_in_the_checkout(repo, shop):
    shutil.rmtree(shop / "src")
    assert "ModuleNotFoundError" in output(repo, shop, f"python {SHOW}")


def test_a_linked_package_leads_to_the_folder(repo, shop):
    site = next(repo.path.glob(".venv/lib/*/site-packages"))
    (site / "shop.pth").unlink()
    (site / "shop").symlink_to(repo.path / "src/shop")
    assert output(repo, shop, f"python {SHOW}") == "folder"
    shutil.rmtree(shop / "src/shop")
    assert "ModuleNotFoundError" in output(repo, shop, f"python {SHOW}")


def test_the_users_sitecustomize_still_runs(repo, shop, tmp_path, monkeypatch):
    write(tmp_path, {"site/sitecustomize.py": "print('theirs')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert output(repo, shop, f"python {SHOW}") == "theirs\nfolder"


def test_search_paths_move(repo, monkeypatch):
    folder = copy_of(repo, {"bin/where": "#!/bin/sh\necho checkout", "lib/a.rb": ""})
    monkeypatch.setenv("PATH", f"{repo.path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("RUBYLIB", f"/elsewhere:{repo.path}/lib:{repo.path}-other")
    assert (
        output(repo, folder, "where; echo $RUBYLIB") == f"folder\n/elsewhere:{folder}/lib:{repo.path}-other"
    )
    assert for_folder(Repo.require(str(repo.path)), str(repo.path)) == {}


@installs
@pytest.mark.parametrize(
    ("backend", "package", "installer", "venv"),
    [
        ("setuptools", "src/shop", "pip", ".venv"),
        ("setuptools", "shop", "pip", "../outside"),
        ("setuptools", "shop", "uv", ".venv"),
        ("setuptools", "src/shop", "uv -C editable_mode=strict", ".venv"),
        ("hatchling", "src/shop", "uv", "../outside"),
        ("hatchling-exact", "shop", "uv", ".venv"),
        ("flit", "src/shop", "uv", ".venv"),
        ("poetry", "shop", "uv", "../outside"),
    ],
)
def test_real_editable_installs(repo, monkeypatch, backend, package, installer, venv):
    requires, module, settings = BACKENDS[backend]
    pyproject = f"""
[build-system]
requires = ["{requires}"]
build-backend = "{module}"
[project]
name = "shop"
version = "1"
description = "A shop"
scripts = {{ shop = "shop:main" }}
{settings}
"""
    code = "WHERE = 'checkout'\ndef main(): print(WHERE)"
    folder = copy_of(repo, {"pyproject.toml": pyproject, f"{package}/__init__.py": code})
    venv = (repo.path / venv).resolve()
    make_venv(venv)
    if backend == "hatchling-exact":
        install("uv", "pip", "install", "-q", "--python", venv, "editables")
    if installer == "pip":
        install(sys.executable, "-m", "pip", "--python", venv, "install", "-qe", repo.path)
    else:
        install("uv", "pip", "install", "-q", "--python", venv, *installer.split()[1:], "-e", repo.path)
    assert shell.run(f"{venv}/bin/shop", str(folder), 60).output == "checkout"
    assert output(repo, folder, f"{venv}/bin/shop") == "folder"
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    assert output(repo, folder, f"unset PYTHONPATH; shop; python -I {SHOW}") == "folder\nfolder"
    project = Repo.require(str(repo.path))
    require_isolation(project, [f"{venv}/bin/shop"], None)
    with pytest.raises(Refused):
        require_isolation(project, [f"{venv}/bin/python -I {SHOW}"], None)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_link_and_workspaces(repo, tmp_path, monkeypatch):
    files = {
        "package.json": json.dumps({"name": "top", "workspaces": ["shop"]}),
        "shop/package.json": json.dumps(
            {"name": "@acme/shop", "version": "1.0.0", "bin": {"shop": "cli.js"}}
        ),
        "shop/index.js": "console.log('checkout')",
        "shop/cli.js": "#!/usr/bin/env node\nrequire('./index.js')",
    }
    outside = copy_of(repo, files)
    inside = repo.path / ".git/loopx/folder"
    shutil.copytree(outside, inside)
    monkeypatch.setenv("npm_config_prefix", str(tmp_path / "global"))
    npm = "npm --offline --no-audit --no-update-notifier"
    assert shell.run(f"{npm} install && cd shop && {npm} link", str(repo.path), 60).exit_code == 0
    load = """node -e 'require("@acme/shop")'"""
    assert shell.run(load, str(inside), 60).output == "checkout"
    assert output(repo, inside, load) == "folder"
    monkeypatch.setenv("PATH", f"{tmp_path}/global/bin:{os.environ['PATH']}")
    monkeypatch.setenv("NODE_PATH", f"{tmp_path}/global/lib/node_modules")
    assert shell.run(f"shop; {load}", str(outside), 60).output == "checkout\ncheckout"
    assert output(repo, outside, f"shop; {load}") == "folder\nfolder"


def test_what_cannot_be_isolated_is_refused(repo, shop):
    project = Repo.require(str(repo.path))

    def refused(command, setup=None):
        try:
            require_isolation(project, [command], setup)
        except Refused as error:
            return error.code == "not_isolated"
        return False

    own = "python -m venv .venv && .venv/bin/pip install -e ."
    python = f"{repo.path}/.venv/bin/python"
    for command in (f"{python} -I x.py", f"{python} -B -sE x.py", f"PYTHONPATH=t {python}", "env -i pytest"):
        assert refused(command) and not refused(command, own), command
    for command in (
        f"cd {repo.path} && make",
        f"pytest --rootdir={repo.path}/src",
        "pip install -e . && pytest",
    ):
        assert refused(command, own), command
    for command in (
        "python -m pytest -E",
        "python -I x.py",
        "PYTHONPATH=tests pytest",
        "PYTHONPATH=src pytest",
        "PYTHONPATH=$PYTHONPATH:tests pytest",
        f"{repo.path}/.venv/bin/python x.py",
        "uv run python -I x.py",
    ):
        assert not refused(command), command
    assert refused("pytest", "python -m pip install -e '.[dev]'") and refused("npm test", "npm link")
    assert refused("pytest", "python -m venv .venv && pip install -e .")
    reinstall = ".venv/bin/pip install -e . && .venv/bin/pytest"
    assert refused(reinstall) and not refused(reinstall, "python -m venv .venv")
    (repo.path / "src/shop/fast.abi3.so").touch()
    assert refused("pytest") and not refused("pytest", "python setup.py build_ext --inplace")


def test_validation_fails_work_that_breaks_an_editable_install(repo, shop):
    good = repo.git("rev-parse", "HEAD")
    write(shop, {"src/shop/__init__.py": "def broken("})
    repo.git("--work-tree", shop, "commit", "-qam", "Break the shop")
    broken = repo.git("rev-parse", "HEAD")
    repo.git("reset", "-q", good)
    validation = Validation(Repo.require(str(repo.path)), "g", None, str)
    for command in (
        f"python {SHOW}",
        f"./.venv/bin/python {SHOW}",
        f"cd src && ../.venv/bin/python -P {SHOW}",
    ):
        assert validation.run(good, [command]).failure is None
        assert validation.run(broken, [command]).failure is not None
