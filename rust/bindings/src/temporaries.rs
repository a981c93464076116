//! Has NumPy take the arrays of a user's g from our allocator.
//!
//! The system's may hand each freed array back, as it does in Dask's workers, and g then spends
//! most of its time in page faults.

use std::ffi::c_void;
use std::mem::transmute;

use mimalloc::sys::{mi_calloc, mi_free, mi_malloc, mi_realloc};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

/// NumPy's `PyDataMem_Handler`. Each function first takes the context, which is unused.
#[repr(C)]
struct Handler {
    name: [u8; 127],
    version: u8,
    context: usize,
    malloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(usize, usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(usize, *mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(usize, *mut c_void, usize),
}

macro_rules! forward {
    ($function:ident($($used:ident: $kind:ty),*) $(, $unused:ty)? => $result:ty) => {{
        unsafe extern "C" fn forward(_: usize, $($used: $kind),* $(, _: $unused)?) -> $result {
            // SAFETY: NumPy frees and resizes an array by the handler that allocated it.
            unsafe { $function($($used),*) }
        }
        forward
    }};
}

/// `PyDataMem_SetHandler`, which the numpy crate doesn't bind, and its place in NumPy's C API.
type SetHandler = unsafe extern "C" fn(*mut PyObject) -> *mut PyObject;
const SET_HANDLER: usize = 304;

fn load(py: Python) -> PyResult<(SetHandler, Py<PyCapsule>)> {
    let api = py.import("numpy._core.multiarray")?.getattr("_ARRAY_API")?;
    let table = api.cast::<PyCapsule>()?.pointer_checked(None)?.cast::<*const c_void>();
    // SAFETY: the table of NumPy 2 has this function there.
    let set = unsafe { transmute::<*const c_void, SetHandler>(table.add(SET_HANDLER).read()) };
    let handler = Handler {
        name: std::array::from_fn(|i| b"condustat".get(i).copied().unwrap_or(0)),
        version: 1,
        context: 0,
        malloc: forward!(mi_malloc(size: usize) => *mut c_void),
        calloc: forward!(mi_calloc(count: usize, size: usize) => *mut c_void),
        realloc: forward!(mi_realloc(block: *mut c_void, size: usize) => *mut c_void),
        free: forward!(mi_free(block: *mut c_void), usize => ()),
    };
    // SAFETY: the handler is never freed, and is what a capsule of this name must hold.
    let capsule = unsafe {
        let handler = std::ptr::NonNull::from(Box::leak(Box::new(handler)));
        PyCapsule::new_with_pointer(py, handler.cast(), c"mem_handler")?
    };
    Ok((set, capsule.unbind()))
}

/// Runs `work` with our allocator for the arrays that this thread makes meanwhile.
pub fn reusing_memory<T>(py: Python, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static LOADED: PyOnceLock<(SetHandler, Py<PyCapsule>)> = PyOnceLock::new();
    let (set, ours) = LOADED.get_or_try_init(py, || load(py))?;
    // SAFETY: it borrows a handler's capsule, and returns a new reference to the former one.
    let swap = |new: *mut PyObject| unsafe { Bound::from_owned_ptr_or_err(py, set(new)) };
    let former = swap(ours.as_ptr())?;
    let result = work();
    swap(former.as_ptr())?;
    result
}
