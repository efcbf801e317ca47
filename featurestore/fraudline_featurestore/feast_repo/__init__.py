"""The workspace as a Feast repository. Nothing else imports Feast, which is slow to load."""
