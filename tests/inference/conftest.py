"""padcli imports its parts as it needs them. Importing them here spares each of several hundred forks the work."""

import importlib
import pkgutil

import padcli

for module in pkgutil.walk_packages(padcli.__path__, "padcli."):
    if module.name.split(".")[1] in ("cli", "jobs", "plan", "sources") and "linear" not in module.name:
        importlib.import_module(module.name)
