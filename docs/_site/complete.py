"""Warn of a public name or a result's member that the reference lacks.

mkdocstrings leaves out what has no docstring, so this finds those too.
"""

import logging
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig

log = logging.getLogger("mkdocs.hooks.complete")


def public_names(results_page: str) -> Iterator[str]:
    for module in ("glmjax", "glmjax.plots", "glmjax.sklearn"):
        yield from (f"{module}.{name}" for name in pkgutil.resolve_name(module).__all__)
    for path in re.findall(r"(?m)^::: (\S+)", results_page):
        for owner in pkgutil.resolve_name(path).__mro__:
            if owner.__module__.startswith("glmjax"):
                members = {*vars(owner), *getattr(owner, "__dataclass_fields__", ())}
                yield from (f"{path}.{name}" for name in members if not name.startswith("_"))


def on_post_build(config: MkDocsConfig) -> None:
    html = "".join(page.read_text("utf-8") for page in Path(config.site_dir).glob("api/*.html"))
    shown = set(re.findall(r'id="(glmjax[\w.]*)"', html))
    wanted = set(public_names(Path(config.docs_dir, "api/results.md").read_text("utf-8")))
    for name in sorted(wanted - shown):
        log.warning("%s needs a docstring, or an entry in docs/api/.", name)
