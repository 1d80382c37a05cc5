"""The one loop that looks answers up, asks for the rest, scores and writes, and the run folder that it makes."""
