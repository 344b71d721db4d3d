"""The embedded store: a measuring instrument that speaks Cloud Storage's APIs."""

CONTROL = "/_gcsperf"  # No bucket's name can start with an underscore.
ADMIN_HEADER = "X-Gcsperf-Admin"  # Marks our own housekeeping, which is not counted.
CALLER_HEADER = "X-Gcsperf-Caller"  # Our hooks in a client tell who made the request.
# Set by `gcsperf ab`: the variables from before a side's own, which must not reach its store.
OWN_ENVIRONMENT = "_GCSPERF_STORE_ENVIRONMENT"
SERVICE_HOST = "storage.googleapis.com"
# gcsfs sends batches only to an endpoint that has the service's name in it, so the store answers
# under this path too.
PRODUCTION_PATH = f"/{SERVICE_HOST}"
# Anyone on this machine can reach the store's port, so a call that reads files needs a secret.
SECRET_VARIABLE = "_GCSPERF_STORE_SECRET"
SECRET_HEADER = "X-Gcsperf-Secret"
