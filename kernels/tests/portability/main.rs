//! Each operation's values and gradients, against plain Burn tensor operations on the CPU.
//!
//! `HANSPAN_DEVICE` names the device under test, such as `cuda` or `vulkan:1`. The default is the CPU.

mod adam;
mod attention;
mod broadcast;
mod compare;
mod crf;
mod device;
mod linear;
mod lookup;
mod lstm;
mod norm;
