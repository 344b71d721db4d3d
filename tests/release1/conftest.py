collect_ignore = ["program"]
