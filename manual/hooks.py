"""What MkDocs calls while it builds the site. mkdocs.yml names this file."""

import re
from pathlib import Path

import c_reference
import links
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]


def git_host_anchor(heading: str, separator: str) -> str:
    """A heading's anchor as git hosts make it, so that one link serves both there and in the site."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", separator)


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = git_host_anchor


def on_page_markdown(markdown: str, **_: object) -> str:
    """In a table, git hosts need a backslash before a | in code. Python-Markdown would show the backslash."""

    def unescape(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])

    return re.sub(r"^\|.*", unescape, markdown, flags=re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> None:
    written = {file.src_uri: file for file in files.documentation_pages()}
    site = links.site_pages(ROOT, {f"docs/{name}": file.content_string for name, file in written.items()})
    site |= {f"c/{name}": text for name, text in c_reference.pages(ROOT).items()}
    site["style.css"] = (ROOT / "manual/style.css").read_text(encoding="utf-8")
    for name, text in site.items():
        if name in written:
            written[name].content_string = text
        else:
            files.append(File.generated(config, name, content=text))
