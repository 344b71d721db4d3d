"""Fits a fix to the client in use, and to a library that its user can configure but not edit."""

from msgspec.structs import replace

from gcsperf.tracing.evidence import GCSFS, Finding
from gcsperf.tracing.idle import BLOCKING_SAVE
from gcsperf.tracing.reads import AS_CAT_FILE, AS_CAT_RANGES, FETCH_WHOLE

_IN_MEMORY = "fetch the file in one request, and hand the library BytesIO(fs.cat_file(path))"
_LOG_LESS = "raise the logger's flush_logs_every_n_steps, or give it a local save_dir"
_READ_AHEAD = "USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING=false"

# Each key is a finding's pattern and a piece of text to look for in its library call.
_FIXES = {
    ("small reads in series", "duckdb"): (
        "copy the file with fs.get and query the copy; or write it with larger row groups"
    ),
    ("repeated stats", "duckdb"): "copy the file with fs.get and query the copy",
    ("small reads in series", "pandas."): _IN_MEMORY,
    ("small reads in series", "torch.load"): _IN_MEMORY,
    ("an upload on one stream", "lightning."): (
        "pass Trainer(plugins=[DatafluxLightningCheckpoint(project)]), which sends parts at once"
    ),
    ("an upload on one stream", "torch.distributed.checkpoint"): (
        "give the writer thread_count=8, so that each rank writes eight files at once"
    ),
    ("more written than kept", "ExperimentWriter"): _LOG_LESS,
    ("writes to one name", "ExperimentWriter"): _LOG_LESS,
    ("more written than kept", "save_checkpoint"): (
        "save less often, with ModelCheckpoint's every_n_train_steps or every_n_epochs"
    ),
    ("repeated stats", "lightning."): (
        "give the logger a local save_dir, and only ModelCheckpoint a dirpath in the bucket"
    ),
}
# These calls read through gcsfs's files, whose prefetcher makes small reads of a checkpoint.
_READING_THROUGH_FILES = ("torch.distributed.checkpoint", "load_checkpoint", "torch.load")


# One call of these makes many requests, in an order that its caller cannot change.
_FRAMEWORKS = (
    *("lightning.", "pytorch_lightning.", "transformers.", "accelerate.", "datasets.", "orbax."),
    *("torch.distributed.", "webdataset.", "deltalake.", "pyiceberg.", "polars.", "duckdb", "ray."),
)
# The caller of a framework still decides these.
_OF_ANY_CALLER = ("bytes read by every rank", "one rank does the work", "more written than kept")
_FOR_GOOGLES_CLIENT = {
    AS_CAT_FILE: ", as in BytesIO(blob.download_as_bytes())",
    AS_CAT_RANGES: ", as transfer_manager.download_chunks_concurrently does",
}


def for_its_library(finding: Finding, agents: list[str]) -> Finding:
    """Returns the finding with the fix for its library, given the clients that made requests.

    The finding's cost is what its general fix saves. A library's own fix may save more or less, so
    it promises no total, unless it is the general fix in other words.
    """
    call = finding.place.partition(" ")[2]
    is_of_googles_client = call.startswith("google.")
    is_of_gcsfs = (GCSFS in agents or not agents) and not is_of_googles_client
    own = (
        fix
        for (pattern, library), fix in _FIXES.items()
        if pattern == finding.pattern and library in call and not finding.is_of_many_objects
        if (fix != _IN_MEMORY or finding.fix == FETCH_WHOLE) and (is_of_gcsfs or "fs." not in fix)
    )
    if fix := next(own, ""):
        finding = replace(finding, fix=fix, is_promised=fix == _IN_MEMORY)
    elif call.startswith(_FRAMEWORKS) and finding.pattern not in (*_OF_ANY_CALLER, BLOCKING_SAVE):
        finding = replace(finding, fix="")
    for example, other in () if is_of_gcsfs else _FOR_GOOGLES_CLIENT.items():
        finding = replace(finding, fix=finding.fix.replace(example, other * is_of_googles_client))
    is_prefetched = GCSFS in agents and any(each in call for each in _READING_THROUGH_FILES)
    is_of_one_file = finding.pattern == "small reads in series" and not finding.is_of_many_objects
    return replace(finding, setting=_READ_AHEAD) if is_of_one_file and is_prefetched else finding
