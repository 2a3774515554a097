"""Who a row is: from a protected column or rule to groups, and all counting by group."""
