//! The operations' bodies for GPUs.
