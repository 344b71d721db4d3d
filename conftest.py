pytest_plugins = ["gcsperf.fixtures", "gcsperf.plugin.all_cores", "pytester"]
