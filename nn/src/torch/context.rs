//! libtorch's process-wide settings, and whether a device can be used.

use std::ffi::c_void;
use std::sync::{Once, OnceLock};

use tch::{Cuda, Device, Kind, Tensor};

use super::Torch;

/// How a GPU multiplies matrices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Float32,
    /// On the tensor cores, which round each factor to ten bits and sum in single precision.
    Tf32,
}

// `tch` wraps none of these, so they go by their C++ names (ATen/Context.h). A libtorch that changed
// their parameters would fail to link.
#[allow(unsafe_code)]
unsafe extern "C" {
    #[link_name = "_ZN2at13globalContextEv"]
    fn global_context() -> *mut c_void;
    #[link_name = "_ZN2at7Context26setDeterministicAlgorithmsEbb"]
    fn set_deterministic(context: *mut c_void, is_on: bool, only_warns: bool);
    #[link_name = "_ZN2at7Context39setDeterministicFillUninitializedMemoryEb"]
    fn set_fills_new_memory(context: *mut c_void, is_on: bool);
    #[link_name = "_ZN2at7Context18setAllowTF32CuBLASEb"]
    fn set_allows_tf32(context: *mut c_void, is_on: bool);
}

#[allow(unsafe_code)]
fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the context lives as long as the process, and each call only stores its flags.
        // No `Torch` exists yet that could be reading them.
        unsafe {
            let context = global_context();
            set_deterministic(context, true, false);
            // Determinism would otherwise fill every result with NaN before it is computed.
            set_fills_new_memory(context, false);
        }
        // Runs already go side by side, and more threads would change the order of the sums.
        tch::set_num_threads(1);

        // `tch` panics even in its fallible calls, wherever one takes a scalar. A want of memory is
        // no bug, and whoever catches it tells the user: it needs no page of C++ frames.
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic
                .payload_as_str()
                .and_then(Torch::cause_in)
                .is_some_and(Torch::is_out_of_memory)
            {
                print(panic);
            }
        }));
    });
}

/// libtorch has one precision for all GPUs and threads, so the first choice stands.
#[allow(unsafe_code)]
fn choose(precision: Precision) -> Result<(), String> {
    static CHOSEN: OnceLock<Precision> = OnceLock::new();
    let chosen = *CHOSEN.get_or_init(|| {
        // It is set either way, because TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1 turns TF32 on, as
        // NVIDIA's containers do.
        // SAFETY: the call only stores flags, and nothing has computed on a GPU yet.
        unsafe { set_allows_tf32(global_context(), precision == Precision::Tf32) };
        precision
    });
    match chosen == precision {
        true => Ok(()),
        false => Err("one process cannot use both cuda and cuda-tf32".to_string()),
    }
}

/// MKL keeps a thread count for each thread, which libtorch sets only when first asked for it.
pub(super) fn configure_thread() {
    tch::get_num_threads();
}

impl Torch {
    pub fn cpu() -> Self {
        configure();
        Self { device: Device::Cpu, precision: Precision::Float32 }
    }

    /// The error says what to do.
    pub fn cuda(index: usize, precision: Precision) -> Result<Self, String> {
        configure();
        // Unlike `has_cuda`, this holds whenever libtorch_cuda.so is loaded, GPU or not.
        if !tch::utils::has_cudart() {
            return Err("this libtorch has no CUDA: run `scripts/build-torch cuda`".to_string());
        }
        match Cuda::device_count() as usize {
            0 => Err("no GPU was found: check that `nvidia-smi` lists one with driver 580 or \
                      later, and that CUDA_VISIBLE_DEVICES does not hide it"
                .to_string()),
            count if index >= count => Err(format!("the last GPU here is cuda:{}", count - 1)),
            _ => {
                choose(precision)?;
                Self { device: Device::Cuda(index), precision }.tried()
            }
        }
    }

    /// The CPU, then the first GPU if libtorch sees one: what the tests run on.
    pub fn all() -> Result<Vec<Self>, String> {
        let gpu = Cuda::is_available().then(|| Self::cuda(0, Precision::Float32)).transpose()?;
        Ok([Self::cpu()].into_iter().chain(gpu).collect())
    }

    pub fn is_cuda(self) -> bool {
        self.device.is_cuda()
    }

    /// Returns its name as `--device` takes it, less the number of the GPU.
    pub fn name(self) -> &'static str {
        match (self.is_cuda(), self.precision) {
            (false, _) => "torch-cpu",
            (true, Precision::Float32) => "cuda",
            (true, Precision::Tf32) => "cuda-tf32",
        }
    }

    /// A GPU that is full, or too old for libtorch's kernels, shows it only when it has to compute.
    fn tried(self) -> Result<Self, String> {
        let computed = Tensor::f_ones([2, 2], (Kind::Float, self.device))
            .and_then(|ones| ones.f_mm(&ones)?.f_tanh()?.f_double_value(&[0, 0]));
        computed.map(|_| self).map_err(|error| {
            let error = format!("{error:?}");
            let cause = Self::cause_in(&error).unwrap_or(&error);
            format!("the GPU needs free memory and compute capability 7.5 or more ({cause})")
        })
    }

    /// The first line of libtorch's error, if that is what a panic's message holds.
    pub fn cause_in(message: &str) -> Option<&str> {
        let (_, error) = message.split_once("Torch(\"")?;
        error.trim_end_matches("\")").split("\\n").next()
    }

    pub fn is_out_of_memory(cause: &str) -> bool {
        // From libtorch's GPU allocator or CUDA itself, from cuBLAS, and from the CPU allocator.
        let signs = ["out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory"];
        signs.iter().any(|sign| cause.contains(sign))
    }
}
