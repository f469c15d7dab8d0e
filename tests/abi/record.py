"""Adds to the baselines what the build has gained. It writes nothing if the build breaks one."""

import sys

import binaries
import current
import facts

texts, breaks = {}, []
for name, describe in current.INTERFACES.items():
    corpus = describe()
    breaks += binaries.broken(current.stored_interface(name), corpus).splitlines()
    texts[name] = binaries.xml.tostring(corpus, encoding="unicode")
for name, listed in current.LISTS.items():
    lines = listed()
    breaks += [f"no longer holds: {fact}" for fact in facts.broken(current.stored_list(name), lines)]
    texts[name] = "\n".join(lines)

if breaks:
    sys.exit("\n".join(breaks))
for name, text in texts.items():
    (current.BASELINE / name).write_text(text + "\n")
