"""Static analysis: points-to, threads, locksets and the interleaving scope."""
