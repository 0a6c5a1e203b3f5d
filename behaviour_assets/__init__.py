"""Does this release of an AI agent behave differently from the last?"""
