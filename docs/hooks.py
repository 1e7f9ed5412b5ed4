"""For MkDocs: adds the pages that are made from the source: the reference and the examples."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from mpiaio.manual.pages import pages

EXAMPLES = Path(__file__).parent.parent / "examples"


def _generated() -> dict[str, dict[str, str]]:
    """For each section of the menu, its files and their texts."""
    return {
        "Examples": {
            f"examples/{path.stem}.md": f"# {path.name}\n\n````python\n{path.read_text()}````\n"
            for path in sorted(EXAMPLES.glob("*.py"))
        },
        "Reference": {f"reference/{name}": text for name, text in pages().items()},
    }


def on_files(files: Files, config: MkDocsConfig) -> None:
    for title, texts in _generated().items():
        config.nav = [*(config.nav or ()), {title: list(texts)}]
        for path, text in texts.items():
            files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the repository, a guide links to an example's source. Here it links to its page."""
    return re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](examples/\1.md)", markdown)
