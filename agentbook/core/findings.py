"""A claim that keeps its source."""

from collections.abc import Iterator, Mapping
from datetime import date

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.json_schema import SkipJsonSchema


class Finding(BaseModel):
    """One claim, kept apart from where it came from."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")

    claim: str = Field(min_length=1, description="One statement, with no citation in it.")
    source_url: str | None = None
    document: str | None = Field(default=None, description="The file's path or the title.")
    page: int | None = None
    line: int | None = None
    published: str | None = Field(default=None, description="The source's date, if it gives one.")
    # Models are not asked for this: `run.findings` fills it in from what really happened.
    agent: SkipJsonSchema[str | None] = None

    @field_validator("published", mode="before")
    @classmethod
    def _accept_dates(cls, value: object) -> object:
        return str(value) if isinstance(value, date | int) else value

    def __str__(self) -> str:
        return f"{self.claim} ({source})" if (source := source_of(self)) else self.claim


def source_of(finding: Finding) -> str:
    """Where a finding came from, written as an answer would cite it."""
    document = finding.document or ""
    if document and finding.line is not None:
        document += f":{finding.line}"
    page = "" if finding.page is None else f"p. {finding.page}"
    return ", ".join(filter(None, [document, page, finding.source_url, finding.published]))


def findings_in(output: object) -> Iterator[Finding]:
    """Every finding in a typed result, however deep the user's own model holds it."""
    if isinstance(output, Finding):
        yield output
    elif isinstance(output, BaseModel | Mapping):
        yield from findings_in(list(dict(output).values()))
    elif isinstance(output, list | tuple):
        for item in output:
            yield from findings_in(item)
