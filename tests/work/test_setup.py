import pytest

from loopx.work import setup
from loopx.work.setup import SetupError, included_files
from tests.work.folders import candidate, captured, commit, found, has, head, opened, read, sh, tree_of


def test_only_files_that_are_both_listed_and_ignored_are_included(repo):
    commit(
        repo, r"printf '.env*\nlocal/\nnode_modules/\n*.log\n' >.gitignore; touch .env.sample; git add -f ."
    )
    sh(
        repo.path,
        r"""printf '# Settings\r\n.env*\r\n!.env.prod\r\n/local/*.json\r\nnotes\r\n' >.worktreeinclude
        mkdir -p local new node_modules/p; touch .env .env.prod notes a.log new/.env new/notes
        touch local/a.json local/b.txt node_modules/p/.env""",
    )
    assert included_files(found(repo)) == [".env", "local/a.json", "new/.env"]


def test_included_files_follow_the_users_and_never_land(repo):
    commit(repo, "echo .env >.gitignore; echo .env >.worktreeinclude; echo A=1 >.env")
    clone = opened(repo)
    sh(clone.folder, "echo B=2 >>.env; : >.gitignore; git add -f .env; git commit -qm env")
    assert captured(repo, clone) == {"M .gitignore"}
    clone.open(head(repo))
    assert read(clone, ".env") == "A=1"
    sh(repo.path, "echo A=22 >.env")
    clone.open(head(repo))
    assert read(clone, ".env") == "A=22"
    sh(repo.path, "rm .env")
    clone.open(head(repo))
    assert not has(clone, ".env")


def test_an_included_link_stays_one_only_if_it_leads_to_an_included_file(repo):
    commit(
        repo, r"printf 'node_modules\n.env*\n' >.gitignore; printf 'node_modules\n.env\n' >.worktreeinclude"
    )
    sh(
        repo.path,
        """mkdir -p node_modules/.bin node_modules/p; echo tool >node_modules/p/cli; echo A=1 >.env.local
        ln -s ../p/cli node_modules/.bin/near; ln -s "$PWD/node_modules/p/cli" node_modules/.bin/far
        ln -s .env.local .env""",
    )
    clone = opened(repo)
    assert sh(clone.folder, "find node_modules .env -type l") == "node_modules/.bin/near"
    assert sh(clone.folder, "cat node_modules/.bin/* .env").split() == ["tool", "tool", "A=1"]


def test_what_set_up_makes_stays_and_lands_only_if_it_is_edited(repo):
    commit(repo, "echo secret >.gitignore")
    command = """mkdir -p node_modules/p gen logs; touch node_modules/p/i.js secret
        echo "$LOOPX_CHECKOUT" >gen/root; echo 1 >gen/same; echo x >>README.md"""
    clone = opened(repo, setup=command)
    assert sh(clone.folder, "git status --porcelain") == ""
    sh(clone.folder, "touch node_modules/more gen/mine logs/mine; echo x >gen/root; echo 1 >gen/same")
    sh(clone.folder, "git add -f .; : >.gitignore")
    assert captured(repo, clone) == {"A gen/mine", "A gen/root", "A logs/mine", "M .gitignore"}
    clone.open(head(repo))
    assert read(clone, "gen/root") == str(repo.path)
    assert [has(clone, path) for path in ("logs", "logs/mine", "gen/mine")] == [True, False, False]


def test_set_up_reruns_only_when_what_it_depends_on_changes(repo, tmp_path):
    commit(repo, f"mkdir app; echo 'echo >>{tmp_path}/runs; mkdir .venv' >install.sh")

    def runs(at=None, command="sh ./install.sh app"):
        opened(repo, at, command)
        return len((tmp_path / "runs").read_text())

    assert runs() == 1
    assert runs(commit(repo, "echo 1 >app/code.py")) == 1
    assert runs(commit(repo, "echo {} >app/package.json")) == 2
    assert runs(commit(repo, "echo 1 >uv.lock")) == 3
    assert runs(commit(repo, "echo true >>install.sh")) == 4
    sh(opened(repo, setup="sh ./install.sh app").folder, "rmdir .venv")
    assert runs() == 5
    assert runs(command="sh install.sh") == 6


def test_a_failed_set_up_leaves_nothing_behind_for_the_next(repo):
    commit(repo, "echo half >.gitignore")
    with pytest.raises(SetupError) as raised:
        opened(repo, setup="touch half; echo no such package; exit 3")
    assert (raised.value.status, raised.value.output, raised.value.network) == (3, "no such package", False)
    assert not has(opened(repo, setup="true"), "half")


def test_a_network_failure_is_retried(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(setup, "RETRY_PAUSES", (0, 0))
    outage = "echo 'npm error getaddrinfo EAI_AGAIN'; exit 1"
    opened(repo, setup=f"test -e {tmp_path}/up || {{ touch {tmp_path}/up; {outage}; }}")
    with pytest.raises(SetupError) as raised:
        opened(repo, setup=outage)
    assert raised.value.network


def test_kept_work_that_breaks_set_up_can_still_be_opened(repo):
    commit(repo, "echo good >package.json")
    kept = tree_of(repo, candidate(repo, "echo '<<<<<<<' >package.json"))
    clone = opened(repo, setup="grep good package.json >installed", tree=kept)
    assert (read(clone, "package.json"), read(clone, "installed")) == ("<<<<<<<", "good")
    assert captured(repo, clone) == {"M package.json"}
