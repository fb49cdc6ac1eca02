"""Other tilers, as baselines: the published notes and the vendor heuristic."""
