"""The HTML report, with its figures and tables. It reads run directories and nothing else."""
