"""Who is affected: rates, means and scores by group."""
