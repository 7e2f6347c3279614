//! Tests through the binary and the public API. They share one executable, since linking is slow.

mod binary;
mod command_line;
mod data;
mod experiment;
mod model;
mod resume;
mod serve;
mod systems;
mod tiny;
mod train;
