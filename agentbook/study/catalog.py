"""Every lab that `%lab` knows. To add some, list them in a module and name that list here."""

from agentbook.core.errors import NameLookup
from agentbook.study import labs, lesson_labs

LABS = NameLookup("lab", "", {lab.name: lab for lab in [*labs.LABS, *lesson_labs.LABS]}, {})
