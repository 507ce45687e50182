"""A model's scores and mistakes, and the baselines that stand beside them."""
