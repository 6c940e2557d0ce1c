//! Compiles the kernel with NVRTC, and launches it.

use std::error::Error;
use std::sync::{Arc, LazyLock, Mutex};

use cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use libloading::Library;
use tch::{Device, Kind, Tensor};

use super::{MIN_ROWS, source};
use crate::architecture::Architecture;
use crate::native;
use crate::native::passes::BLOCK_ROWS;
use crate::native::product::sums_in_lanes;
use crate::torch::{Shared, lock};

/// The first that fits in shared memory is used. More rows would read the weights less often, but
/// leave most of the GPU without a block.
const ROWS_PER_BLOCK: [usize; 3] = [16, 8, 4];
/// Above the 0 of the learners' streams, since a thread waits for each launch.
const STREAM_PRIORITY: i32 = -1;

/// Compiling takes a moment, and the runs of an experiment mostly share their architecture.
static COMPILED: Mutex<Vec<Compiled>> = Mutex::new(Vec::new());

struct Compiled {
    gpu: usize,
    architecture: Architecture,
    kernel: Option<Arc<Kernel>>,
}

/// libtorch's NVRTC is not on the library path, but this library knows where it is and loads it.
/// `cudarc` then finds it, unless a CUDA toolkit has put its own on the path.
#[allow(unsafe_code)]
// SAFETY: libtorch loads this library itself whenever it compiles a kernel.
static NVRTC_LOADER: LazyLock<Result<Library, libloading::Error>> =
    LazyLock::new(|| unsafe { Library::new("libcaffe2_nvrtc.so") });

pub(super) struct Kernel {
    context: Arc<CudaContext>,
    pub architecture: Architecture,
    function: CudaFunction,
    rows_per_block: usize,
    idle_lanes: Mutex<Vec<Lane>>,
}

/// What one thread needs for a launch. The GPU reads and writes pinned memory directly, which for
/// so few numbers is sooner done than two copies.
struct Lane {
    stream: Arc<CudaStream>,
    inputs: Tensor,
    outputs: Tensor,
}

fn or_fail<T>(result: Result<T, Box<dyn Error>>) -> T {
    result.unwrap_or_else(|error| panic!("the GPU failed to run the policy: {error}"))
}

/// Numbers that are spread evenly within ±1/16, which keeps most units from saturating.
fn scattered_numbers(count: usize) -> Vec<f32> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    (1..=count).map(|index| ((index as f64 * GOLDEN_RATIO).fract() - 0.5) as f32 / 8.0).collect()
}

impl Kernel {
    /// `None` if a layer is too wide for the GPU's shared memory, or after a warning if the kernel
    /// does not compile or fails its trial. That costs only time, since the CPU gives the same bits.
    pub fn for_network(gpu: usize, architecture: &Architecture) -> Option<Arc<Self>> {
        let mut compiled = lock(&COMPILED);
        let is_wanted = |known: &&Compiled| known.gpu == gpu && known.architecture == *architecture;
        if let Some(known) = compiled.iter().find(is_wanted) {
            return known.kernel.clone();
        }
        let kernel = Self::compile(gpu, architecture).unwrap_or_else(|error| {
            eprintln!("warning: rollouts cannot use the GPU, and will take longer ({error})");
            None
        });
        let kernel = kernel.map(Arc::new);
        compiled.push(Compiled { gpu, architecture: architecture.clone(), kernel: kernel.clone() });
        kernel
    }

    fn compile(gpu: usize, architecture: &Architecture) -> Result<Option<Self>, Box<dyn Error>> {
        // This is the GPU's primary context, which libtorch uses too.
        let context = CudaContext::new(gpu)?;
        let max_bytes = context
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let fits = |&rows: &usize| source::shared_bytes(architecture, rows) <= max_bytes as usize;
        let Some(rows_per_block) = ROWS_PER_BLOCK.into_iter().find(fits) else { return Ok(None) };

        NVRTC_LOADER.as_ref().map_err(ToString::to_string)?;
        let options = CompileOptions { fmad: Some(false), ..CompileOptions::default() };
        let ptx = compile_ptx_with_opts(source::text(architecture, rows_per_block), options)?;
        let function = context.load_module(ptx)?.load_function("predict")?;
        function.set_attribute(
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            source::shared_bytes(architecture, rows_per_block) as i32,
        )?;
        let architecture = architecture.clone();
        let idle_lanes = Mutex::default();
        let kernel = Self { context, architecture, function, rows_per_block, idle_lanes };
        kernel.compare_with_native()?;
        Ok(Some(kernel))
    }

    /// A GPU or a compiler that rounded differently would change the run, so it must not be used.
    fn compare_with_native(&self) -> Result<(), Box<dyn Error>> {
        let architecture = &self.architecture;
        let parameters = scattered_numbers(architecture.parameters());
        let on_gpu = self.upload(&parameters);
        let mut lane = self.new_lane()?;
        // A head with many outputs is summed in one order for few rows and in another for many.
        for rows in [MIN_ROWS, BLOCK_ROWS] {
            let inputs = scattered_numbers(rows * architecture.inputs);
            let mut found = vec![0.0; rows * architecture.width()];
            let mut wanted = found.clone();
            self.launch(&mut lane, &on_gpu, &inputs, &mut found)?;
            native::predict(architecture, &parameters, &inputs, &mut wanted);
            if found != wanted {
                return Err("its outputs differ from the CPU's".into());
            }
        }
        Ok(())
    }

    pub fn device(&self) -> Device {
        Device::Cuda(self.context.ordinal())
    }

    /// Waits until the parameters have arrived, so any stream may then read them.
    pub fn upload(&self, parameters: &[f32]) -> Shared {
        Shared::new(Tensor::from_slice(parameters).to(self.device()))
    }

    /// Waits for the outputs of at most [`BLOCK_ROWS`] rows.
    pub fn run(&self, parameters: &Tensor, inputs: &[f32], outputs: &mut [f32]) {
        let idle = lock(&self.idle_lanes).pop();
        let mut lane = idle.unwrap_or_else(|| or_fail(self.new_lane()));
        or_fail(self.launch(&mut lane, parameters, inputs, outputs));
        lock(&self.idle_lanes).push(lane);
    }

    fn new_lane(&self) -> Result<Lane, Box<dyn Error>> {
        let pinned = |columns: usize| {
            Tensor::zeros([(BLOCK_ROWS * columns) as i64], (Kind::Float, Device::Cpu))
                .internal_pin_memory(self.device())
        };
        Ok(Lane {
            stream: self.context.new_stream_with_priority(STREAM_PRIORITY)?,
            inputs: pinned(self.architecture.inputs),
            outputs: pinned(self.architecture.width()),
        })
    }

    #[allow(unsafe_code)]
    fn launch(
        &self,
        lane: &mut Lane,
        parameters: &Tensor,
        inputs: &[f32],
        outputs: &mut [f32],
    ) -> Result<(), Box<dyn Error>> {
        let architecture = &self.architecture;
        let rows = inputs.len() / architecture.inputs;
        assert!(rows <= BLOCK_ROWS && inputs.len() == rows * architecture.inputs);
        assert_eq!(outputs.len(), rows * architecture.width());
        assert_eq!(parameters.numel(), architecture.parameters());
        let config = LaunchConfig {
            grid_dim: (rows.div_ceil(self.rows_per_block) as u32, 1, 1),
            block_dim: (source::THREADS_PER_BLOCK as u32, 1, 1),
            shared_mem_bytes: source::shared_bytes(architecture, self.rows_per_block) as u32,
        };
        let addresses = [parameters, &lane.inputs, &lane.outputs].map(|it| it.data_ptr() as u64);
        let numbers = [rows as i32, sums_in_lanes(rows, architecture.outputs).into()];
        let mut launch = lane.stream.launch_builder(&self.function);
        for address in &addresses {
            launch.arg(address);
        }
        for number in &numbers {
            launch.arg(number);
        }
        // SAFETY: the arguments are those of `predict` in predict.cu, and the assertions above keep
        // it and both copies within the tensors. The lane is this thread's alone, and the kernel
        // has ended before its outputs are read.
        unsafe {
            lane.inputs.data_ptr().cast::<f32>().copy_from(inputs.as_ptr(), inputs.len());
            launch.launch(config)?;
            lane.stream.synchronize()?;
            lane.outputs.data_ptr().cast::<f32>().copy_to(outputs.as_mut_ptr(), outputs.len());
        }
        Ok(())
    }
}
