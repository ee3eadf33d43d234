"""The docs are true: each example runs with no key, and they name all that is public."""

import inspect
import re
from pathlib import Path

import pytest
from kernels import START_OVER

import agentbook

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("[dn]*/*.md")]}


@pytest.mark.parametrize(
    "page", sorted(page for page in PAGES if "```python" in PAGES[page]), ids=lambda page: page.name
)
def test_examples(kernel_process, papers, page, request):
    if 'ToolCall("Python"' in PAGES[page]:
        request.getfixturevalue("sandbox")
    kernel_process.run(f"%cd {papers.parent}\n{START_OVER}")
    for cell in re.findall(r"^```python\n(.*?)^```$", PAGES[page], re.DOTALL | re.MULTILINE):
        assert "✗" not in kernel_process.run(cell).text


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            assert not anchor or anchor in [one.lower().replace(" ", "-") for one in headings]


def public_members(value):
    if inspect.ismodule(value):
        return value.__all__
    own = (one for one in getattr(value, "__mro__", ()) if one.__module__.startswith("agentbook"))
    names = (name for one in own for name in [*vars(one), *inspect.get_annotations(one)])
    return [name for name in names if not name.startswith("_") and name != "model_config"]


@pytest.mark.parametrize("name", agentbook.__all__)
def test_nothing_is_public_by_accident(name):
    """Whatever looks public has to keep working, so it is documented or made private."""
    code = re.findall(
        r"^```.*?^```$|`[^`\n]+`", "\n".join(PAGES.values()), re.DOTALL | re.MULTILINE
    )
    documented = set(re.findall(r"\w+", " ".join(code)))
    assert {name, *public_members(getattr(agentbook, name))} - documented == set()
