"""Hatch's hook that builds the manual into the package, so that an installed service has it offline."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ManualHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run([sys.executable, "-m", "zensical", "build", "--clean"], cwd=self.root, check=True)
