"""The kept records of the audit: ids hashed with a secret key, and the policy written beside each finding."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from behaviour_assets.analysis.arrays import NONE, flags, integers, pick, whole
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import locate
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.threads import THREAD_AUDIT
from behaviour_assets.model.times import SECOND

_KEY_FILE = "thread-hash.key"


def hash_key(workspace: Workspace, *, create: bool = False) -> bytes:
    """Kept in the store, which every machine of a deployment shares. Only the lock's holder may create it."""
    if given := workspace.settings.thread_hash_key:
        return hashlib.sha256(given.get_secret_value().encode()).digest()
    url = f"{workspace.store.folder.url}/{_KEY_FILE}"
    system, path = locate(url)
    if not system.get_file_info(path).size:
        if not create:
            raise BehaviourError(f"{url} is gone, so kept records cannot be matched to threads: restore it")
        if isinstance(system, fs.LocalFileSystem):
            Path(path).touch(mode=0o600)
        with system.open_output_stream(path) as sink:
            sink.write(secrets.token_hex(32).encode())
    with system.open_input_stream(path) as source:
        return hashlib.sha256(source.read().strip()).digest()


def thread_hashes(key: bytes, projects: Iterable[str | None], thread_ids: Iterable[str]) -> pa.Array:
    """Keyed BLAKE2b. The same id in another project has another hash."""
    prefixes: dict[str | None, hashlib.blake2b] = {}

    def digest(project: str | None, thread_id: str) -> str:
        if project not in prefixes:
            prefixes[project] = hashlib.blake2b(json.dumps(project).encode(), key=key, digest_size=16)
        hasher = prefixes[project].copy()
        hasher.update(thread_id.encode())
        return hasher.hexdigest()

    return pa.array(map(digest, projects, thread_ids), pa.string())


def records_of(audited: pa.Table, policy: ThreadPolicy, key: bytes, looked_at: int) -> pa.Table:
    """Rows of `thread_audit` for rows of `AUDITED_THREADS`."""
    hashes = thread_hashes(key, audited["project"].to_pylist(), audited["thread_id"].to_pylist())
    observed = whole(audited["observed_ids"])
    ids, owner = observed.flatten(), observed.value_parent_indices()
    is_other = pc.not_equal(ids, whole(audited["thread_id"]).take(owner))
    others = thread_hashes(
        key, audited["project"].take(owner.filter(is_other)).to_pylist(), ids.filter(is_other).to_pylist()
    )
    offsets = pc.subtract(observed.offsets, observed.offsets[0])
    in_force = {
        "looked_at": looked_at,
        "cooldown_seconds": policy.cooldown / SECOND,
        "grace_seconds": policy.grace / SECOND,
        "threshold": policy.limit,
        **policy.model_dump(include={"workspace", "better", "sampling_rate", "rule_version", "evaluator"}),
    }
    return THREAD_AUDIT.arrow(
        {
            **{name: audited[name] for name in audited.column_names},
            **{name: pa.repeat(value, len(audited)) for name, value in in_force.items()},
            "thread_hash": hashes,
            "observed_hashes": pa.ListArray.from_arrays(
                offsets, pc.replace_with_mask(hashes.take(owner), is_other, others)
            ),
        }
    )


def latest_records(records: pa.Table) -> pa.Table:
    """For each thread and policy, the last look."""
    records = records.take(np.argsort(integers(records["looked_at"], 0), kind="stable")[::-1])
    subjects = _subjects(records)
    return records.take(pc.index_in(pc.unique(subjects), subjects))


def changed_records(records: pa.Table, kept: pa.Table) -> pa.Table:
    """Those that say something that the last kept record of their thread and policy does not."""
    kept = latest_records(kept)
    last = integers(pc.index_in(_subjects(records), _subjects(kept)), NONE)
    changed = last == NONE
    for name in set(records.column_names) - {"looked_at"} if len(kept) else ():
        new, old = whole(records[name]), pick(kept[name], last)
        if pa.types.is_list(new.type):
            new, old = pc.binary_join(new, ","), pc.binary_join(old, ",")
        changed |= flags(pc.coalesce(pc.not_equal(new, old), pc.xor(new.is_null(), old.is_null())))
    return records.filter(changed)


def _subjects(records: pa.Table) -> pa.Array:
    return whole(pc.binary_join_element_wise(records["thread_hash"], records["policy"], "", null_handling="replace"))
