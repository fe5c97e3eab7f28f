"""Run a recipe's job arrays locally or on Slurm, with the interface of Kaldi's run.pl."""
