"""What programs rely on that no binary shows, as lists of facts that may only grow."""

import re
import subprocess


def broken(stored, current):
    """The stored facts that no longer hold. A fact "A <= 2" holds as long as the bound is no higher."""
    bounds = dict(fact.split(" <= ") for fact in current if " <= " in fact)
    present = set(current)

    def holds(fact):
        subject, _, bound = fact.partition(" <= ")
        return fact in present or (subject in bounds and float(bounds[subject]) <= float(bound))

    return [fact for fact in stored if not holds(fact)]


def printed_by(*command, env=None):
    return subprocess.run(command, env=env, check=True, text=True, stdout=subprocess.PIPE).stdout.splitlines()


def code_of(headers):
    text = "\n".join(header.read_text() for header in sorted(headers))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def constants(headers):
    """Enumerators and macros, with the values of those that are numbers."""
    code = code_of(headers)
    found = re.findall(r"\bTOPS_\w+ = \d+", code) + re.findall(r"#define (TOPS_\w+(?: \d+)?)", code)
    return [fact for fact in dict.fromkeys(found) if not fact.startswith("TOPS_DETAIL")]


def helpers(header):
    """The parameter types of each function of ops.h, and the fields of each of its structs."""
    code = " ".join(re.sub(r"TOPS_DETAIL_\w+\(.*?\)", "", code_of([header])).split())
    found = []
    for result, name, parameters in re.findall(r"static inline ([\w *]+?) ?(\w+)\(([^)]*)\)", code):
        types = [re.sub(r"\w+$", "", parameter).strip() for parameter in parameters.split(",")]
        found.append(f"{name}: {result} ({', '.join(types)})")
    for name, fields in re.findall(r"typedef struct (\w+) \{([^}]*)\}", code):
        found += [f"{name}: field {field.strip()}" for field in fields.split(";")[:-1]]
    return [fact for fact in found if not fact.startswith("tops_detail")]
