//! Narrow dot products on 64-bit ARM.

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected as has};

use super::{Band, Dot, Encoding, InstructionSet, Kernel, Vector, WEIGHT_ZERO, kernel, multiply};

pub(super) fn available() -> Option<InstructionSet> {
    has!("dotprod").then_some(InstructionSet::NeonDot)
}

pub(super) fn int8_kernel() -> Kernel {
    kernel!(NeonInt8, 6 x 4, "dotprod")
}

// SAFETY: the trait's callers vouch for the CPU and the pointers.
impl Vector for int32x4_t {
    const LANES: usize = 4;

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        unsafe { vld1q_s32(from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        unsafe { vst1q_s32(to.cast(), self) }
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        unsafe { vdupq_n_s32(word as i32) }
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        unsafe {
            let (a, b) = (vreinterpretq_f32_s32(self), vreinterpretq_f32_s32(factor));
            vreinterpretq_s32_f32(vfmaq_f32(vreinterpretq_f32_s32(term), a, b))
        }
    }
}

/// Adds each lane's four products of signed bytes to its sum. The intrinsic is not yet stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
    // SAFETY: uses only these registers, and an instruction that this function requires.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {left:v}.16b, {right:v}.16b",
            sums = inout(vreg) sums,
            left = in(vreg) left,
            right = in(vreg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

// Weights are below 128, so they read the same as signed bytes.
dot!(NeonInt8: Int8 in int32x4_t,
    start |header| {
        let halves = vreinterpretq_s16_s32(Vector::splat(header));
        vmulq_n_s32(vpaddlq_s16(halves), WEIGHT_ZERO.into())
    },
    step |sums, left, right| sdot(sums, left, right),
    finish |sums| vreinterpretq_s32_f32(vcvtq_f32_s32(sums)));
