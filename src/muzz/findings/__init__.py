"""From a run that went wrong to a finding: parse, confirm, classify, group, shrink, explain."""
