"""Stages 3 to 5: the experiments of a run, their folds, their provenance and their pending jobs."""
