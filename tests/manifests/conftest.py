import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def programs(need, monkeypatch, tmp_path_factory):
    """Puts those, and no others of their kind, on PATH."""

    def put(*names):
        folder = tmp_path_factory.mktemp("bin")
        for name in names:
            (folder / name).symlink_to(need(name))
        for name in ("git", "sh", "setfacl", "getfacl"):
            (folder / name).symlink_to(shutil.which(name, path=os.defpath) or name)
        monkeypatch.setenv("PATH", str(folder))

    put("kustomize", "helm")
    return put


@pytest.fixture
def tree(tmp_path, programs):
    """A repository. Each value is a text, an object or a tuple of objects."""

    def write(files=None, case=None):
        (tmp_path / ".git").mkdir(exist_ok=True)
        if case:
            shutil.copytree(Path(__file__).with_name("cases") / case, tmp_path, dirs_exist_ok=True)
        for name, value in (files or {}).items():
            documents = json.loads(json.dumps(value if isinstance(value, tuple) else [value]))
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(value if isinstance(value, str) else yaml.safe_dump_all(documents))
        return write

    def build(folder):
        done = subprocess.run(["kustomize", "build", tmp_path / folder], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return list(yaml.safe_load_all(done.stdout))

    write.build = build
    write.texts = lambda: {str(each.relative_to(tmp_path)): each.read_bytes() for each in tmp_path.rglob("*.yaml")}
    return write
