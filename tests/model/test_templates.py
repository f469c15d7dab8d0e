"""The interpreter of chat templates against Transformers, which runs them with Jinja."""

import json

import pytest
from text_parts import SAMPLES, drive, output, refusal
from transformers.utils.chat_template_utils import render_jinja_template

PROMPT = ' \u00a0Na\u00efve {{ 1 + 1 }} {% if %} 100%s "it\'s" \\n <think>\U0001f469</think>\r\n\tend \n'
SYSTEMS = [None, "", " Be brief. /no_think\n"]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def folder_with(folder, template):
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def reference(template, prompt, system=None):
    """None if Jinja fails."""
    messages = [{"role": "system", "content": system}] * (system is not None)
    messages.append({"role": "user", "content": prompt})
    try:
        return render_jinja_template(
            [messages], chat_template=template, add_generation_prompt=True, **TOKENS
        )[0][0]
    except Exception:
        return None


def agrees(folder, template, prompt=PROMPT, system=None):
    """Whether both give a text, or both fail. Only a refusal may differ from what Jinja does."""
    folder_with(folder, template)
    before = reference(template, prompt, system)
    done = drive("markup", folder, prompt, *[system] * (system is not None))
    if done.returncode != 0:
        assert (done.returncode, done.stdout) == (1, b"")
        assert b"pass --raw" in done.stderr
        return before is None
    # A template may print the time.
    assert done.stdout.decode() == before or done.stdout.decode() == reference(template, prompt, system)
    return True


# These are for other networks, and need integer keys, str.format or floats.
REFUSED = ("ByteDance-Seed-OSS", "tencent-Hy3", "thinkingmachines-Inkling")


@pytest.mark.parametrize("file", sorted((SAMPLES / "templates").glob("*.jinja")), ids=lambda file: file.stem)
def test_published_templates(tmp_path, file):
    results = [agrees(tmp_path, file.read_text(), system=system) for system in SYSTEMS]
    assert all(results) or file.stem.startswith(REFUSED)


# In the manner of Llama 2, Mistral and Zephyr, which are not among those above.
OLDER = [
    "{% if messages[0]['role'] == 'system' %}{% set rest = messages[1:] %}"
    "{% set rules = messages[0]['content'] %}{% else %}{% set rest = messages %}{% set rules = false %}"
    "{% endif %}{% for m in rest %}{% if (m['role'] == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('Take turns') }}{% endif %}{% if loop.index0 == 0 and rules != false %}"
    "{% set c = '<<SYS>>\\n' + rules + '\\n<</SYS>>\\n\\n' + m['content'] %}{% else %}"
    "{% set c = m['content'] %}{% endif %}{{ bos_token + '[INST] ' + c.strip() + ' [/INST]' }}{% endfor %}",
    "{{ bos_token }}{% for m in messages %}{% if m['role'] != 'user' %}{{ raise_exception('No system') }}"
    "{% endif %}{{ '[INST] ' + m['content'] | trim + ' [/INST]' }}{% endfor %}",
    "{% for m in messages %}\n{% if m['role'] %}\n"
    "{{ '<|' + m['role'] + '|>\n' + m['content'] + eos_token }}\n{% endif %}\n"
    "{% if loop.last and add_generation_prompt %}\n{{ '<|assistant|>' }}\n{% endif %}\n{% endfor %}",
]


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("template", OLDER, ids=["llama2", "mistral", "zephyr"])
def test_older_templates(tmp_path, template, system):
    assert agrees(tmp_path, template, system=system)


EXPRESSIONS = r"""
1 + 2 * 3 - -4, -7 // 2, -7 % 3, 7 % -3, 6 // -2, true + true, 'a' ~ 1 ~ none ~ x, 'ab' * 2, [1] * 2 + [3], +2
1 < 2 < 3, 1 < 3 < 2, 'a' <= 'b', 2 >= 3, 1 == true, [1, 'a'] == [1, 'a'], (1,) == [1], {'a': 1} != {'b': 1}
x == y, 0 or '' or 'c', 1 and [] and 2, not 1 == 2, not x, 'a' if 0 else 'b' if 1 else 'c'
('a' if 0) is undefined, 'a' in 'cat', 1 not in [1], 'role' in messages[0], 1 in x, x in {'a': 1}
2 in range(3), 'a' in ('a', 'b'), p[1], p[-2], p[99] is defined, p[2:7], p[-6:], p[:-99], p[::-1], p[7:1:-2]
p[5:2], [1, 2, 3][::2], p | length, messages[0].role, messages.0['role'], messages[3] is defined
none.a is defined, p.type is defined, tools, documents, {'items': 1}['items'], {'items': 1}.items is number
{'pop': 1}.pop is defined, {'a': {'b': 2}}.a.b, p['strip'](), p.strip(), p.lstrip(), p.rstrip('\n d')
p.split(), p.split(none, 2), p.split('t'), p.split(' ', maxsplit=1), ''.split(), p.startswith(' ')
p.endswith(('x', '\n')), p.replace('n', 'NN', 2), p.upper(), p | lower, 'aB c' | capitalize
'-'.join(['a', 'b']), [1, 2] | join(', '), 'abc' | list, 'ab' | reverse, [1, 2] | reverse | list
'..a.' | trim('.'), x | default('d'), '' | default('d'), '' | d('d', true), none | default(1), x | length
x | trim, x | list, 3 | string, [1, 2] | first, 'ab' | last, [] | first is defined, true | int
range(5, 0, -2) | list, range(2) | length, {'a': 1}.get('a'), {'a': 1}.get('b'), {}.get('b', 2)
{'b': 1, 'a': 2}.keys() | list, dict(a=1).values() | list
messages | selectattr('role', 'equalto', 'user') | map(attribute='role') | list, [0, 1, 2] | select | list
messages | rejectattr('name', 'defined') | list, [1, 2, 3] | reject('odd') | list, [' a'] | map('trim') | join
messages | tojson, [{}, [], (1, none), true] | tojson(indent=2)
'\u00e9\x7f\x1f\b' | tojson(ensure_ascii=true), x is iterable, x is sequence, 'a' is sequence, {} is mapping
1 is boolean, true is integer, true is number, 1 is true, 0 is false, none is none, 1 is not string
false is sameas false, 2 is even, 2 is in [2], 2 is gt(1), 1 is iterable
'a\tb\x41\u00e9\U0001f469\q' "\"" 'it\'s', "'", '\x85\u200b\a', '}} %}', strftime_now('%d %b %Y, %-d %B %%')
"""

STATEMENTS = [
    "{% for a in 'xyz' %}"
    "{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last] }}{{ loop.length }}"
    "{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}",
    "{% for a in range(9) if a is odd %}{% if a == 3 %}{% continue %}{% elif a == 7 %}{% break %}{% endif %}"
    "{{ a }}{{ loop.index }}{{ loop.length }}{% else %}none{% endfor %}{% for a in x %}{% else %}empty"
    "{% endfor %}",
    "{% for a in [1] %}{% break %}{% else %}a{% endfor %}{% for a in [1] %}{% continue %}{% else %}b"
    "{% endfor %}",
    "{% for k, v in {'a': 1, 'b': 2}.items() %}{{ k }}{{ v }}{% endfor %}{% for k, v in x | items %}"
    "{% endfor %}{% set a, (b, c) = 1, 'xy' %}{{ c }}{{ a }}",
    "{% set a = 1 %}{% set n = namespace(a=1) %}{% for i in 'xy' %}{{ a }}{% set a = a + 1 %}{{ a }}"
    "{% set n.a = n.a + 1 %}{% endfor %}{{ a }}{{ n.a }}{{ i }}{% if a %}{% set a = 5 %}{% endif %}{{ a }}",
    "{% macro f(n, by=n * 2, other='') %}{{ n }}{{ by }}{{ g }}{{ i }}{{ f(n - 1, by=0) if n }}{% endmacro %}"
    "{% set g = 'g' %}{% for i in 'x' %}{{ f(2) | length }}{{ f(1, 7) }}{% endfor %}",
    "{% set a %} {% set b = 1 %}{{ b }} {% endset %}[{{ a }}{{ b }}]{% generation %}c{% endgeneration %}",
    "{% for m in messages %}{{ messages | length }}{% endfor %}{% set messages = 1 %}{{ messages }}",
    "{% set n = namespace() %}{% set n.n = [n] %}{% if n.n[0].n %}a cycle{% endif %}",
    "{% if false %}{{ 1.5 / 2 ** x | round }}{% endif %}what is not reached need not be supported",
    "  {% if 1 %}  \n\t{% if 1 %}\n  a\n  {%+ endif +%}\n b {% endif %}\n\n  {{ 1 }}\n {# c #}\n{ d }\n\n",
    "a \n{%- if 1 -%} \n\u00a0b \n{{- 1 -}} \n c {#- d -#} e{#-#} {{+ 2 }} {% endif %} {% if 1 %}f"
    "{% endif %}",
    "a\r\n  {% if 1 %}\r\nb\rc{{ 'd\r\ne' }}{% endif %}\r\n{{ {'a': {'b': 1}} }}{{ 3 -}} {{ 5 % 3}}\r\n",
]
SET_PROMPT = "{% set p = messages[0].content %}"


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize(
    "template", [f"{SET_PROMPT}{{{{ [{line}] }}}}" for line in EXPRESSIONS.strip().splitlines()] + STATEMENTS
)
def test_language(tmp_path, template):
    assert reference(template, PROMPT) is not None
    assert agrees(tmp_path, template)


DOUBLING = "{%% set n = namespace(a=%s) %%}{%% for i in range(%d) %%}{%% set n.a = %s %%}{%% endfor %%}"
ERRORS = [
    ("a\n\n{{ raise_exception('No \x1b[2J') }}", 'line 3: it says "No \\x1b[2J"'),
    ("{{ x.y }}", "'x' is undefined"),
    ("{{ 'a' + 1 }}", "adding two of a kind"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ 999999999999 * 999999999999 }}", "more than 64 bits"),
    ("{{ 1.5 }}", "a float is not supported"),
    ("{{ 'a' | wordwrap }}", "the filter 'wordwrap'"),
    ("{{ 'a'.zfill(3) }}", "the method 'zfill'"),
    ("{{ 'a' is upper }}", "the test 'upper'"),
    ("{{ {} | tojson(sort_keys=true) }}", "these arguments of tojson"),
    ("{{ '\u00df' | upper }}", "the case of U+00DF"),
    ("{{ strftime_now('%f') }}", "the time format"),
    ("{% include 'config.json' %}", "the tag 'include'"),
    ("{% set g = [1] | select %}{{ g | list }}{{ g | list }}", "a generator twice"),
    (
        "{% set n = namespace(a=1) %}{% for i in 'xy' if n.a %}{% set n.a = 0 %}{% endfor %}",
        "changes its own condition",
    ),
    ("{% for i in 'x' %}{{ eos_token }}{% endfor %}{% set eos_token = 1 %}", "setting 'eos_token' after"),
    ("{% if 1 %}", "it ends where"),
    ("{{ 1 ", "a tag has no end"),
    ("{{ 'a\\", "a string has no end"),
    ("{# a", "a comment has no end"),
    ("{{ (1 }}", "expected ) but found }}"),
    ("{% break %}", "outside a loop"),
    ("{{ " + "(" * 100_000, "nested too deeply"),
    ("{% if 1 %}" * 10_000, "nested too deeply"),
    ("{{ 1" + " + 1" * 10_000 + " }}", "nested too deeply"),
    ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested too deeply"),
    (DOUBLING % ("[]", 5000, "[n.a]") + "{{ n.a }}", "nested too deeply"),
    (DOUBLING % ("[]", 100, "[n.a, n.a]") + "{{ n.a == n.a }}", "too much time or memory"),
    (DOUBLING % ("'a'", 100, "n.a + n.a"), "too much time or memory"),
    ("{% set r = range(999) %}" + "{% for i in r %}" * 9 + "{% endfor %}" * 9, "too much time or memory"),
    ("{{ '' * 999999999999999 }}", "too much time or memory"),
    ("{{ range(999999999999999) | length }}", "too much time or memory"),
    ("{{ [1] | tojson(indent=999999999999999) }}", "too much time or memory"),
]


@pytest.mark.parametrize(("template", "cause"), ERRORS, ids=[cause for _, cause in ERRORS])
def test_errors(tmp_path, template, cause):
    message = refusal("markup", folder_with(tmp_path, template))
    assert cause in message
    assert "pass --raw" in message


def test_the_limits_grow_with_the_prompt(tmp_path):
    template = (SAMPLES / "templates/Qwen-Qwen3-0.6B.jinja").read_text()
    assert agrees(tmp_path, template, PROMPT * 100_000)


def test_named_templates_and_older_folders(tmp_path):
    named = [
        {"name": "tool_use", "template": "a"},
        {"name": "default", "template": "{{ bos_token }}{{ unk_token }}"},
    ]
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"unk_token": {"content": "<unk>"}}))
    assert output("markup", folder_with(tmp_path, named)) == "<s><unk>"
    assert "no chat template named 'default'" in refusal("markup", folder_with(tmp_path, named[:1]))
