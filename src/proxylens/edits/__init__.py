"""Editing proxies out of a program."""
