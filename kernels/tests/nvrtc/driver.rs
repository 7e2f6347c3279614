//! A stand-in for NVIDIA's driver, so that kernels compile and launches can be counted with no GPU.
//!
//! It describes an H100, holds no memory and runs nothing. `with-mock-driver` builds it as
//! `libcuda.so`. It leaves each module's PTX in `MOCK_CUDA_RECORD`, with a file `calls` that names
//! each launch and each read. `MOCK_CUDA_MEMORY` limits allocations, in bytes, and
//! `MOCK_CUDA_CAPABILITY` replaces 90 as the compute capability.

#![allow(non_snake_case, reason = "the driver's names")]

use std::{
    env,
    ffi::{CStr, c_char, c_void},
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

const SUCCESS: i32 = 0;
const OUT_OF_MEMORY: i32 = 2;
const NOT_SUPPORTED: i32 = 801;
const MEMORY: usize = 80 << 30;
/// An address has its allocation's size above this bit, so freeing needs no table.
const OFFSET_BITS: u32 = 36;
const PAGE: usize = 512;

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static MODULES: AtomicUsize = AtomicUsize::new(0);
static RECORD: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("MOCK_CUDA_RECORD").expect("MOCK_CUDA_RECORD is set").into());
static CALLS: LazyLock<File> = LazyLock::new(|| {
    File::options().create(true).append(true).open(RECORD.join("calls")).expect("a record")
});

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn record(line: &str) -> i32 {
    (&*CALLS).write_all(line.as_bytes()).expect("a record");
    SUCCESS
}

/// Defines exported functions. Those that ignore their last arguments don't declare them.
macro_rules! export {
    ($($($name:ident)|+ => $arguments:tt $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $arguments -> i32 {
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )+)*};
}

fn answer<T>(place: &mut T, value: T) -> i32 {
    *place = value;
    SUCCESS
}

export! {
    cuInit | cuCtxSetCurrent | cuFuncSetAttribute | cuStreamSynchronize | cuStreamWaitEvent
    | cuStreamDestroy_v2 | cuEventRecord | cuEventSynchronize | cuEventDestroy_v2
    | cuMemcpyHtoDAsync_v2 | cuMemcpyDtoDAsync_v2 | cuTensorMapEncodeTiled
    | cuCtxGetStreamPriorityRange => () { SUCCESS }
    cuDeviceGetPCIBusId | cuGetErrorString | cuGetErrorName => () { NOT_SUPPORTED }
    cuDevicePrimaryCtxRetain | cuStreamCreate | cuStreamCreateWithPriority
    | cuEventCreate => (handle: &mut usize) { answer(handle, 1) }
    cuDriverGetVersion => (version: &mut i32) { answer(version, 13_000) }
    cuDeviceGetCount => (count: &mut i32) { answer(count, 1) }
    cuDeviceGet => (device: &mut i32, index: i32) { answer(device, index) }
    cuDeviceTotalMem_v2 => (bytes: &mut usize) { answer(bytes, MEMORY) }
    cuDeviceGetName => (name: &mut [u8; 5]) { answer(name, *b"mock\0") }
    cuDeviceGetAttribute => (value: &mut i32, attribute: i32) {
        let capability = setting("MOCK_CUDA_CAPABILITY", 90) as i32;
        answer(value, match attribute {
            1..=3 => 1024,   // threads in a block, and along its x and y
            4 => 64,         // along its z
            5 => i32::MAX,   // blocks along the grid's x
            6 | 7 => 65_535, // along its y and z
            10 => 32,        // threads in a warp
            16 => 132,       // multiprocessors
            75 => capability / 10,
            76 => capability % 10,
            // Shared memory in a block.
            97 => if capability == 90 { 227 << 10 } else { 64 << 10 },
            _ => 0,
        })
    }
    cuMemAlloc_v2 | cuMemAllocAsync => (address: &mut usize, bytes: usize) {
        let pages = bytes.div_ceil(PAGE);
        if ALLOCATED.load(Relaxed) + pages * PAGE > setting("MOCK_CUDA_MEMORY", MEMORY) {
            return OUT_OF_MEMORY;
        }
        ALLOCATED.fetch_add(pages * PAGE, Relaxed);
        answer(address, pages << OFFSET_BITS)
    }
    cuMemFree_v2 | cuMemFreeAsync => (address: usize) {
        ALLOCATED.fetch_sub((address >> OFFSET_BITS) * PAGE, Relaxed);
        SUCCESS
    }
    cuMemAllocHost_v2 => (address: &mut *mut c_void, bytes: usize) {
        answer(address, aligned_alloc(PAGE, bytes.next_multiple_of(PAGE)))
    }
    cuMemFreeHost => (address: *mut c_void) {
        free(address);
        SUCCESS
    }
    cuMemcpyDtoHAsync_v2 => (host: *mut u8, _device: usize, bytes: usize) {
        host.write_bytes(0, bytes);
        // A lone number is what `Gpu::start` asks for to see that a device works.
        if bytes == size_of::<f32>() {
            host.cast::<f32>().write_unaligned(25.0);
        }
        record("read\n")
    }
    cuMemcpy2DAsync_v2 => (copy: &[usize; 16]) {
        let [.., host, _, _, _, width, height] = *copy;
        if host == 0 {
            return SUCCESS;
        }
        (host as *mut u8).write_bytes(0, width * height);
        record("read\n")
    }
    cuModuleLoadData => (module: &mut usize, ptx: *const c_char) {
        let name = format!("{}-{}.ptx", std::process::id(), MODULES.fetch_add(1, Relaxed));
        fs::write(RECORD.join(name), CStr::from_ptr(ptx).to_bytes()).expect("a record");
        answer(module, 1)
    }
    cuModuleGetFunction => (function: &mut *const String, _module: usize, name: *const c_char) {
        let line = format!("launch {}\n", CStr::from_ptr(name).to_string_lossy());
        answer(function, Box::into_raw(Box::new(line)))
    }
    cuLaunchKernel => (function: *const String) { record(&*function) }
}

unsafe extern "C" {
    fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void;
    fn free(address: *mut c_void);
}
