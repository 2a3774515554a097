"""Who is compared with whom, and what fails. Audit, impact, repair and alternatives all use this."""
