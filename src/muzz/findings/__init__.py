"""From a failed run to a finding: confirm, classify, group, shrink and explain."""
