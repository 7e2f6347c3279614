//! Choosing where the model runs, and at what precision.

use std::{fmt, str::FromStr};

use burn::tensor::{Device, Tensor};
use hanspan_kernels::{Abilities, Activation, Gpu, InstructionSet, catch_failure, linear};
pub use hanspan_kernels::{Api, Precision};

use crate::{Error, ErrorKind, Result};

/// Where and how to compute. The default takes the fastest choice that keeps accuracy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    /// Which device.
    pub device: DeviceChoice,
    /// Which number format.
    pub precision: PrecisionChoice,
}

/// A device as users name it: `auto`, `cpu`, `cuda`, `vulkan:1`, `cuda:0,cuda:1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The best real GPU that works, else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// These GPUs, each by its interface and its place in that interface's list.
    Gpus(Vec<(Api, usize)>),
}

/// A precision as users name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PrecisionChoice {
    /// The fastest that the device has and the model tolerates.
    #[default]
    Auto,
    /// Exactly this one.
    Fixed(Precision),
}

/// A device that has been seen to work.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Processor {
    device: Device,
    name: String,
    gpu: Option<Abilities>,
    precision: PrecisionChoice,
}

impl Hardware {
    /// Starts the chosen devices: always one, unless several GPUs were named.
    #[doc(hidden)]
    pub fn processors(&self) -> Result<Vec<Processor>> {
        match &self.device {
            DeviceChoice::Auto => Ok(vec![self.best()]),
            DeviceChoice::Cpu => Ok(vec![Processor::cpu(self.precision)]),
            DeviceChoice::Gpus(gpus) => gpus.iter().map(|&(api, n)| self.named(api, n)).collect(),
        }
    }

    fn best(&self) -> Processor {
        let cpu_only =
            matches!(self.precision, PrecisionChoice::Fixed(Precision::Int8 | Precision::Int16));
        let apis: Vec<_> = Api::ALL.into_iter().filter(|api| api.is_built() && !cpu_only).collect();
        for &api in &apis {
            for (index, gpu) in api.gpus().into_iter().enumerate().filter(|gpu| !gpu.1.is_software)
            {
                match Processor::gpu(api, index, gpu, self.precision) {
                    Ok(processor) => return processor,
                    Err(error) => log::warn!("{error}"),
                }
            }
        }
        if !apis.is_empty() {
            let names: Vec<_> = apis.iter().map(Api::to_string).collect();
            log::warn!("no working GPU was found for {}; using the CPU", names.join(" or "));
        }
        Processor::cpu(self.precision)
    }

    fn named(&self, api: Api, index: usize) -> Result<Processor> {
        let missing = |message: String| Error::new(ErrorKind::Device, message);
        if !api.is_built() {
            return Err(missing(format!("this build of hanspan has no {api} backend"))
                .with_help(format!("build it with `--features {api}`, or use `--device cpu`")));
        }
        let gpus = api.gpus();
        match gpus.get(index) {
            Some(gpu) => Processor::gpu(api, index, gpu.clone(), self.precision),
            None if gpus.is_empty() => Err(missing(format!("no {api} device was found"))
                .with_help("check that the GPU's driver is installed, or use `--device cpu`")),
            None => Err(missing(format!(
                "there is no {api}:{index}; the last is {api}:{}",
                gpus.len() - 1
            ))
            .with_help("`hanspan info` lists the devices")),
        }
    }
}

impl Processor {
    /// The CPU.
    pub fn cpu(precision: PrecisionChoice) -> Self {
        let (threads, instructions) = (rayon::current_num_threads(), InstructionSet::current());
        let plural = if threads == 1 { "" } else { "s" };
        let name = format!("cpu ({threads} thread{plural}, {instructions})");
        Self { device: Device::flex(), name, gpu: None, precision }
    }

    fn gpu(api: Api, index: usize, gpu: Gpu, precision: PrecisionChoice) -> Result<Self> {
        let failed = |cause: String| failure(&format!("{api}:{index}"), &cause);
        let abilities = gpu.start().map_err(failed)?;
        if api == Api::Cuda && abilities.bf16 && precision != PrecisionChoice::Fixed(Precision::F32)
        {
            catch_failure(|| multiply_in_bf16(&gpu.device)).map_err(failed)?;
        }
        let name = format!("{api}:{index} ({})", abilities.name);
        Ok(Self { device: gpu.device, name, gpu: Some(abilities), precision })
    }

    /// Burn's device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its `--device` name, and what it is.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is anything but the CPU.
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// The precision of products in training.
    pub fn training_precision(&self) -> Result<Precision> {
        self.precision_or(Precision::Int8)
    }

    /// The precision of products in prediction, for a model whose accuracy holds in int8 or doesn't.
    pub fn inference_precision(&self, int8_holds: bool) -> Result<Precision> {
        self.precision_or(if int8_holds { Precision::Int8 } else { Precision::Int16 })
    }

    fn precision_or(&self, on_cpu: Precision) -> Result<Precision> {
        let fastest = match &self.gpu {
            Some(gpu) if gpu.bf16 => Precision::Bf16,
            None if InstructionSet::current().speeds_up(on_cpu) => on_cpu,
            _ => Precision::F32,
        };
        match self.precision {
            PrecisionChoice::Auto => Ok(fastest),
            PrecisionChoice::Fixed(chosen)
                if !self.is_gpu() || [fastest, Precision::F32].contains(&chosen) =>
            {
                Ok(chosen)
            }
            PrecisionChoice::Fixed(chosen) => {
                Err(Error::usage(format!("{} can't compute in {chosen}", self.name))
                    .with_help("use `--precision auto`, or `--device cpu`"))
            }
        }
    }

    /// The most tokens that a batch for prediction should hold.
    pub fn batch_tokens(&self) -> usize {
        // A token's largest tensor is its attention weights: 16 heads by 512 keys, in f32.
        const BYTES_A_TOKEN: u64 = 16 * 512 * 4;
        // On the CPU, small batches keep activations in the cache.
        self.gpu
            .as_ref()
            .map_or(512, |gpu| (gpu.largest_buffer / BYTES_A_TOKEN).clamp(512, 16_384) as usize)
    }

    /// Does work on this device, and turns the device's failures into errors.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        if self.is_gpu() {
            catch_failure(work).map_err(|cause| failure(&self.name, &cause))
        } else {
            // From inside the pool, each parallel loop starts without waking or parking a thread.
            Ok(rayon::scope(|_| work()))
        }
    }
}

/// Only such kernels need CUDA's headers. Finding them missing now lets `auto` move on.
fn multiply_in_bf16(device: &Device) {
    let (square, bias) = (Tensor::zeros([8, 8], device), Tensor::zeros([8], device));
    linear(square.clone(), square, bias, Activation::None, Precision::Bf16).into_data();
}

pub(crate) fn failure(device: &str, cause: &str) -> Error {
    const ADVICE: [(&[&str], &str); 4] = [
        (
            &["too much shared memory"],
            "a layer is too wide for this GPU: lower model.encoder.size, or use `--device cpu`",
        ),
        (
            &[
                "out of memory",
                "out of device memory",
                "out_of_memory",
                "outofmemory",
                "allocate",
                "buffertoobig",
            ],
            "the GPU ran out of memory: close other programs that use it, lower the batch size or the window, or use `--device cpu`",
        ),
        (
            &["cuda installation", "cannot open source file", "could not open source file"],
            "the CUDA toolkit's headers are missing: install the toolkit and set CUDA_PATH to its folder",
        ),
        (
            &["nvrtc"],
            "NVRTC, the CUDA toolkit's compiler library, is missing or doesn't match the driver: install the toolkit and put its libraries on the library path",
        ),
    ];
    let lowercase = cause.to_lowercase();
    let advice = ADVICE.iter().find(|(signs, _)| signs.iter().any(|sign| lowercase.contains(sign)));
    // CubeCL wraps the cause in layers, and follows it with source code, file names or a trace.
    let cause = ["[Source]", " - searched for", "No backtrace"]
        .iter()
        .fold(cause, |cause, mark| cause.split_once(mark).map_or(cause, |parts| parts.0));
    let words = cause.rsplit_once("Caused by:").map_or(cause, |parts| parts.1).split_whitespace();
    let summary: String = words.flat_map(|word| word.chars().chain([' '])).take(400).collect();
    Error::new(ErrorKind::Device, format!("{device} failed: {}", summary.trim_end())).with_help(
        advice.map_or("update the GPU's driver, or use `--device cpu`", |advice| advice.1),
    )
}

/// A line for each device that this build can see.
pub fn describe_all() -> Vec<String> {
    let mut lines = vec![Processor::cpu(PrecisionChoice::Auto).name];
    for api in Api::ALL.into_iter().filter(|api| api.is_built()) {
        let gpus = api.gpus();
        if gpus.is_empty() {
            lines.push(format!("{api}: no device was found"));
        }
        lines.extend(gpus.into_iter().enumerate().map(|(index, gpu)| {
            // Some emulators crash on the kernels, so only naming one starts it.
            if gpu.is_software {
                return format!("{api}:{index} (emulated on the CPU)");
            }
            match Processor::gpu(api, index, gpu, PrecisionChoice::Auto) {
                Ok(processor) => processor.name,
                Err(error) => error.to_string(),
            }
        }));
    }
    lines
}

/// Sets how many threads work on the CPU. Call it before any other work.
pub fn set_threads(threads: usize) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global()
        .map_err(|error| Error::usage(format!("can't use {threads} threads: {error}")))
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let gpu = |name: &str| {
            let (api, index) = name.trim().split_once(':').unwrap_or((name.trim(), "0"));
            Some((
                Api::ALL.into_iter().find(|known| known.to_string() == api)?,
                index.parse().ok()?,
            ))
        };
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            _ => text.split(',').map(gpu).collect::<Option<_>>().map(Self::Gpus).ok_or_else(|| {
                Error::usage(format!("{text:?} is not a device"))
                    .with_help("use auto, cpu, cuda[:N], vulkan[:N], metal, wgpu, or a list such as cuda:0,cuda:1")
            }),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpus(gpus) => {
                let names: Vec<_> =
                    gpus.iter().map(|(api, index)| format!("{api}:{index}")).collect();
                f.write_str(&names.join(","))
            }
        }
    }
}

impl FromStr for PrecisionChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fixed =
            [Precision::F32, Precision::Bf16, Precision::Int16, Precision::Int8].map(Self::Fixed);
        fixed.into_iter().chain([Self::Auto]).find(|choice| choice.to_string() == text).ok_or_else(
            || {
                Error::usage(format!("{text:?} is not a precision"))
                    .with_help("use auto, f32, bf16, int16 or int8")
            },
        )
    }
}

impl fmt::Display for PrecisionChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(precision) => precision.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_names_read_back() {
        for name in ["auto", "cpu", "cuda:0", "vulkan:1", "cuda:0,cuda:1"] {
            assert_eq!(name.parse::<DeviceChoice>().unwrap().to_string(), name);
        }
        assert_eq!(
            "metal".parse::<DeviceChoice>().unwrap(),
            DeviceChoice::Gpus(vec![(Api::Metal, 0)])
        );
        for name in ["", "gpu", "cuda:x", "cuda:0,", "cpu,cuda"] {
            assert_eq!(name.parse::<DeviceChoice>().unwrap_err().kind(), ErrorKind::Usage);
        }
    }

    #[test]
    fn a_missing_gpu_is_an_error_with_advice() {
        let hardware = Hardware { device: "cuda:99".parse().unwrap(), ..Hardware::default() };
        let error = hardware.processors().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.message().contains("cuda") && error.help().is_some(), "{error}");
    }

    #[test]
    fn a_layer_too_wide_for_a_gpu_is_not_blamed_on_its_driver() {
        let error = failure("metal:0", "Too much shared memory requested.\nRequested 49152 bytes");
        assert!(error.help().unwrap().contains("model.encoder.size"), "{error}");
    }

    #[test]
    fn auto_narrows_only_where_the_instructions_gain_by_it() {
        use Precision::{F32, Int8, Int16};
        let cpu = Processor::cpu(PrecisionChoice::Auto);
        let choices = || {
            [
                cpu.inference_precision(true),
                cpu.inference_precision(false),
                cpu.training_precision(),
            ]
        };
        for &set in InstructionSet::available() {
            let expected = match set {
                InstructionSet::Portable => [F32; 3],
                InstructionSet::NeonDot => [Int8, F32, Int8],
                _ => [Int8, Int16, Int8],
            };
            assert_eq!(set.force(choices).map(Result::unwrap), expected, "{set}");
        }
    }

    #[test]
    fn auto_avoids_int8_for_a_model_that_loses_by_it() {
        let cpu = Processor::cpu(PrecisionChoice::Auto);
        assert_ne!(cpu.inference_precision(false).unwrap(), Precision::Int8);
    }
}
