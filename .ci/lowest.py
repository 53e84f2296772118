"""Print the lowest version of each dependency that pyproject.toml allows, as pip's constraints."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
floors = re.findall(r"^([\w.-]+)(?:\[.*\])?>=(.+)$", "\n".join(chain(*groups)), re.MULTILINE)
for name, floor in dict(floors).items():
    print(f"{name}=={floor}")
