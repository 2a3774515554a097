"""What causes it: the findings, the gaps and the columns of an audit."""
