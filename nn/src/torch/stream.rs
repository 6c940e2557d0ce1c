//! A queue of work on a device for each run, so that one run's download waits for no other run.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Mutex};

use libloading::os::unix::Library;
use tch::Device;

use super::{Torch, lock};

thread_local! {
    static CURRENT: RefCell<Option<Stream>> = const { RefCell::new(None) };
}

/// The streams of runs that have ended. libtorch caches freed memory for each stream, so a new run
/// takes one of these, and with it that memory.
static SPARE_STREAMS: Mutex<Vec<CudaStream>> = Mutex::new(Vec::new());

/// What has crossed between the host and the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfers {
    /// An upload is queued like a kernel, and the host does not wait for it.
    pub uploads: usize,
    pub uploaded_numbers: usize,
    /// A download waits for all that was queued before it.
    pub downloads: usize,
}

/// A CUDA stream, or on the CPU only the count of transfers. An array must be used in the stream
/// that made it.
#[derive(Clone)]
pub struct Stream(Arc<State>);

struct State {
    cuda: Option<CudaStream>,
    transfers: Mutex<Transfers>,
}

impl Stream {
    pub fn new(torch: Torch) -> Self {
        Self::with(torch, CudaStream::take)
    }

    /// The one that this thread has entered, or else the device's default stream.
    pub(super) fn current(torch: Torch) -> Self {
        let default = || Self::with(torch, |gpu| CudaStream { gpu, address: DEFAULT_STREAM });
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(default)
    }

    fn with(torch: Torch, stream_on: impl FnOnce(i32) -> CudaStream) -> Self {
        let cuda = match torch.device {
            Device::Cuda(gpu) => Some(stream_on(gpu as i32)),
            _ => None,
        };
        Self(Arc::new(State { cuda, transfers: Mutex::default() }))
    }

    /// Queues the operations of `job` in this stream, with those that it gives to the back end's
    /// `join` and `map`.
    pub fn enter<R>(&self, job: impl FnOnce() -> R) -> R {
        // A thread that waits in one run may take up a job of another, so entries nest.
        let _entry = Entry {
            _guard: self.0.cuda.map(CudaStream::make_current),
            outer: CURRENT.replace(Some(self.clone())),
        };
        job()
    }

    pub fn transfers(&self) -> Transfers {
        *lock(&self.0.transfers)
    }

    /// Updates the counts of the stream that this thread has entered, if any.
    pub(super) fn count(update: impl FnOnce(&mut Transfers)) {
        CURRENT.with_borrow(|stream| {
            if let Some(Self(state)) = stream {
                update(&mut lock(&state.transfers));
            }
        });
    }
}

impl Drop for State {
    fn drop(&mut self) {
        lock(&SPARE_STREAMS).extend(self.cuda.filter(|stream| stream.address != DEFAULT_STREAM));
    }
}

/// Restores the thread's earlier stream, even after a panic.
struct Entry {
    _guard: Option<StreamGuard>,
    outer: Option<Stream>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
    }
}

/// `tch` has no streams, so these come from libtorch's stable C interface, declared in
/// torch/csrc/stable/c/shim.h and torch/csrc/inductor/aoti_torch/c/shim.h. Each returns 0 if it
/// succeeds. They are looked up at run time, because a libtorch without CUDA lacks them.
struct Shim {
    stream_from_pool: unsafe extern "C" fn(is_urgent: bool, gpu: i32, stream: *mut usize) -> i32,
    create_guard: unsafe extern "C" fn(stream: usize, gpu: i32, guard: *mut *mut c_void) -> i32,
    delete_guard: unsafe extern "C" fn(guard: *mut c_void) -> i32,
}

#[allow(unsafe_code)]
static SHIM: LazyLock<Shim> = LazyLock::new(|| {
    const PRESENT: &str = "libtorch with CUDA has it";
    let process = Library::this();
    // SAFETY: the types are those of the headers, with `usize` for the opaque `cudaStream_t`, and
    // libtorch stays loaded as long as the process lives.
    unsafe {
        Shim {
            stream_from_pool: *process.get(b"torch_get_cuda_stream_from_pool").expect(PRESENT),
            create_guard: *process.get(b"aoti_torch_create_cuda_stream_guard").expect(PRESENT),
            delete_guard: *process.get(b"aoti_torch_delete_cuda_stream_guard").expect(PRESENT),
        }
    }
});

const DEFAULT_STREAM: usize = 0;

/// A stream from libtorch's pool, which never destroys one.
#[derive(Clone, Copy)]
struct CudaStream {
    gpu: i32,
    address: usize,
}

/// While it lives, this thread's operations go to its stream.
struct StreamGuard(*mut c_void);

#[allow(unsafe_code)]
impl CudaStream {
    fn take(gpu: i32) -> Self {
        let mut spares = lock(&SPARE_STREAMS);
        if let Some(index) = spares.iter().position(|spare| spare.gpu == gpu) {
            return spares.swap_remove(index);
        }
        let mut address = DEFAULT_STREAM;
        // SAFETY: the call writes one pointer to `address`.
        let status = unsafe { (SHIM.stream_from_pool)(false, gpu, &mut address) };
        assert_eq!(status, 0, "libtorch gave no CUDA stream");
        Self { gpu, address }
    }

    fn make_current(self) -> StreamGuard {
        let mut guard = std::ptr::null_mut();
        // SAFETY: the stream is alive, and the call writes one pointer to `guard`.
        let status = unsafe { (SHIM.create_guard)(self.address, self.gpu, &mut guard) };
        assert_eq!(status, 0, "libtorch did not switch to a CUDA stream");
        StreamGuard(guard)
    }
}

impl Drop for StreamGuard {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the guard is deleted once, and on the thread that made it, as it is not `Send`.
        unsafe { (SHIM.delete_guard)(self.0) };
    }
}
