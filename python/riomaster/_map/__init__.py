"""riomaster.map. The output folder is the truth, and a master only shares out what it lacks.

A record is known by its number in the job's input. A *part* is the output of a fixed range of
numbers, and a *piece* the saved results of a range within a part that is not finished.
"""
