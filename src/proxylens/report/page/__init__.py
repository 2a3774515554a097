"""A report as one page that needs no network: its template, its styles, and where marks go."""
