//! Keeps freed memory for the next buffer, since faulting it in again would take as long as the
//! cheaper statistics do.

use std::ffi::c_long;
use std::time::Duration;

use mimalloc::MiMalloc;
use mimalloc::sys::mi_option_arena_purge_immediate_size;

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Beside a call this long, page faults cost little and the memory that it leaves is large.
const LONG_CALL: Duration = Duration::from_secs(2);

/// Left to itself, mimalloc hands back every buffer of 32 MiB or more as soon as it is freed.
pub fn keep_large_buffers() {
    const KIB: c_long = 1 << 30;
    mimalloc::option_set(mi_option_arena_purge_immediate_size, KIB);
}

/// Hands the free memory back to the system after a long call.
pub fn release_after(elapsed: Duration) {
    if elapsed > LONG_CALL {
        mimalloc::collect(true);
    }
}
