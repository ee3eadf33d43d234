"""What went wrong in a run, with evidence and a mend. docs/diagnosis.md lists the rules."""
