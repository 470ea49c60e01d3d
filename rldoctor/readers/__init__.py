"""Readers that turn other people's text into records: files of requirements, projects, logs and pasted reports."""
