"""Every Python example of the docs runs, as one cell, with no key."""

import re
from pathlib import Path

import pytest
from kernels import START_OVER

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
