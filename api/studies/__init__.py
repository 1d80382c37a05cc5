"""The workflow of `study`: a plan of readers, trainings and runs, carried out up to its report."""
