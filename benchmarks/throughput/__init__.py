"""`make bench`: qaeval beside its peers, on the same questions and cores, in one run."""
