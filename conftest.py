pytest_plugins = ["gcsperf.fixtures", "pytester"]
