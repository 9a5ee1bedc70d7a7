"""HTCondor's submit files and DAGMan's DAGs. `docs/condor-files.md` says what becomes of each."""
