"""Follows the Dockerfile's own lines without an engine. Its folders move under a temporary one.

The system's Python stands in for the base image. An instruction that is not known here fails the test.
"""

import json
import os
import re
import shutil
from string import Template

from tests.deploy.aids import ROOT, SYSTEM_PYTHON, as_user, succeed

FOLDERS = re.compile(r"(?<![\w./])/(build|data|opt)\b")


def copy_context(target):
    """What .dockerignore lets through. It has to be a list of exceptions to `*`."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    ignored = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules[1:] if rule[0] != "!"))
    for path in (rule[1:] for rule in rules if rule[0] == "!"):
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / path).is_dir():
            shutil.copytree(ROOT / path, target / path, ignore=ignored)
        else:
            shutil.copy(ROOT / path, target / path)


class Image:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self.stages = {}
        self.stage = None
        self.exec_forms = {}
        self.volume = None
        copy_context(folder / "context")
        (folder / "base").mkdir()
        (folder / "base/python").symlink_to(SYSTEM_PYTHON)
        for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
            if line and not line.startswith("#"):
                instruction, _, rest = line.partition(" ")
                self._follow(instruction, FOLDERS.sub(rf"{self.root}/\1", rest))

    def process(self, **variables):
        """The options of `subprocess` for a container's process."""
        return {"env": self.environment | variables, "cwd": self.workdir, **self.user}

    def _follow(self, instruction, rest):
        match instruction, rest.split():
            case "FROM", [_, *alias]:
                if self.stage:  # so that a stage has only what it copies
                    self.stages[self.stage] = self.root.rename(self.folder / self.stage)
                self.root.mkdir()
                self.stage, self.workdir, self.user = alias[-1] if alias else None, self.root, {}
                self.environment = {"PATH": f"{self.folder}/base:{os.defpath}", "LANG": "C.UTF-8"}
            case "ENV", pairs:
                self.environment |= dict(Template(pair).substitute(self.environment).split("=") for pair in pairs)
            case "WORKDIR", [path]:
                self.workdir /= path
                self.workdir.mkdir(parents=True, exist_ok=True)
            case "COPY", [stage, source, target] if stage.startswith("--from="):
                earlier = self.stages[stage.removeprefix("--from=")] / os.path.relpath(source, self.root)
                shutil.copytree(earlier, target, symlinks=True)
            case "COPY", [*sources, target]:
                for source in sources:
                    self._copy(self.folder / "context" / source, target)
            case "RUN", _:  # with the developer's environment, which tells pip where packages are
                succeed(["sh", "-c", rest], **self.process() | {"env": os.environ | self.environment})
            case "USER", [user]:
                self.user = as_user(*map(int, user.split(":")))
            case "VOLUME", [path]:
                self.volume = self.root / path
            case "HEALTHCHECK" | "ENTRYPOINT" | "CMD", _:
                self.exec_forms[instruction] = json.loads(rest[rest.index("[") :])
            case _:
                raise AssertionError(f"teach this class to follow: {instruction} {rest}")

    def _copy(self, source, target):
        if source.is_dir():
            shutil.copytree(source, self.workdir / target)
        else:
            path = self.workdir / target / source.name if target.endswith("/") else self.workdir / target
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, path)
