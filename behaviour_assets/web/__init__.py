"""The pages, live and as a one-file report. They show what the API answers, and compute no figure of their own."""
