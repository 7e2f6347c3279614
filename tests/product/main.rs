//! Tests through the binary and the public API. They share one executable, since linking is slow.

mod binary;
mod command_line;
mod data;
mod distill;
mod eval;
mod experiment;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod mock_cuda;
mod model;
mod portability;
mod predict;
mod predict_output;
mod resume;
mod serve;
mod systems;
mod tiny;
mod train;
