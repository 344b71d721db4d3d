"""Describes one side of a comparison."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata

from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.studies.sides import git, overlays
from gcsperf.studies.sides.overlays import Overlay
from gcsperf.studies.sides.trees import Tree


@dataclass(frozen=True)
class Side:
    """Holds the commit, packages, variables and options that one side runs with."""

    name: str
    overlay: Overlay = field(default_factory=Overlay)
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """The variables in which it differs. None unsets one."""
    options: tuple[str, ...] = ()
    ref: str = ""
    """The git ref as the user wrote it."""
    commit: str = ""
    tree: Tree | None = None
    """The side's copy of the code. It is set during a run in which either side is a commit."""

    @classmethod
    def parse(cls, name: str, spec: str) -> "Side":
        """Returns the side that `spec` describes, after installing any packages that it names.

        Each word is a `--perf-` option, an upper-case variable or a setting with its value, a git
        ref, or something to install.
        """
        requirements = []
        variables = {}
        options = []
        ref = ""
        commit = ""
        for word in parse_value(shlex.split, spec, f"--{name.lower()}"):
            assignment = re.fullmatch(r"([A-Za-z_][\w.]*)=(?!=)(.*)", word, re.DOTALL)
            if word.startswith("--perf-"):
                options.append(word)
            elif word.startswith("-"):
                raise UsageError(f"a side takes only --perf-NAME=VALUE options, not {word}")
            elif assignment and assignment[1].isupper():
                variables[assignment[1]] = assignment[2]
            elif assignment:
                options.append(f"--perf-set={word}")
            elif found := git.commit_of(word):
                if commit:
                    raise UsageError(f"a side has one commit, and {ref} and {word} are both refs")
                ref = word
                commit = found
            elif overlays.is_installable(word):
                requirements.append(word)
            else:
                raise UsageError(
                    f"{word!r} is no installed package, and no git ref{git.advice()}. "
                    "To install something, write NAME==VERSION or ./PATH"
                )
        return cls(name, overlays.prepare(requirements), variables, tuple(options), ref, commit)

    @property
    def source(self) -> str:
        """Returns the words that messages use for where the side's code comes from."""
        if not self.commit:
            return "the working tree"
        is_hash = self.commit.startswith(self.ref) or self.ref.startswith(self.commit)
        return f"commit {self.commit}" if is_hash else f"{self.ref} at {self.commit}"

    @property
    def title(self) -> str:
        return f"{self.name} ({self.source})" if self.tree else self.name

    @property
    def path(self) -> list[str]:
        """Returns the entries of the side's PYTHONPATH."""
        given = {**os.environ, **self.variables}.get("PYTHONPATH") or ""
        folders = (*self.overlay.folders, *(self.tree.import_roots() if self.tree else ()))
        return [*map(str, folders), *filter(None, given.split(os.pathsep))]

    def package(self, name: str) -> metadata.Distribution | None:
        """Returns the copy of a package that this side would import, if it has one."""
        return next(iter(metadata.distributions(name=name, path=[*self.path, *sys.path])), None)
