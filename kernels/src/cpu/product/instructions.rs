//! The instruction sets that narrow products can use, and which of them this CPU has.

use std::{cell::Cell, fmt, sync::LazyLock};

use super::{
    encode::{Encoding, WEIGHT_ZERO},
    tile::{Band, Dot, Kernel, Vector, kernel, multiply},
};
use crate::Precision;

/// Instructions for narrow matrix products. Integer sums are exact on all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// Plain Rust. Right on any CPU, but slower than f32.
    Portable,
    /// AVX2 and FMA.
    Avx2,
    /// AVX2 with the dot products of AVX-VNNI.
    AvxVnni,
    /// AVX-512 with its byte and word instructions.
    Avx512,
    /// AVX-512 with integer dot products.
    Avx512Vnni,
    /// AVX-512 with integer and bfloat16 dot products.
    Avx512Bf16,
    /// ARM's NEON with its dot products of bytes. Only int8 uses it.
    NeonDot,
}

thread_local! {
    static FORCED: Cell<Option<InstructionSet>> = const { Cell::new(None) };
}

impl InstructionSet {
    /// Those that this CPU has, slowest first.
    pub fn available() -> &'static [Self] {
        static AVAILABLE: LazyLock<Vec<InstructionSet>> = LazyLock::new(|| {
            let sets = std::iter::once(InstructionSet::Portable);
            #[cfg(target_arch = "x86_64")]
            let sets = sets.chain(x86::available());
            #[cfg(target_arch = "aarch64")]
            let sets = sets.chain(arm::available());
            sets.collect()
        });
        &AVAILABLE
    }

    /// The one that products started from this thread use.
    pub fn current() -> Self {
        FORCED.get().unwrap_or_else(|| Self::available()[Self::available().len() - 1])
    }

    /// Makes this the current one while `work` runs, to test or time it.
    ///
    /// # Panics
    /// If this CPU lacks it.
    pub fn force<R>(self, work: impl FnOnce() -> R) -> R {
        assert!(Self::available().contains(&self), "this CPU lacks {self:?}");
        let previous = FORCED.replace(Some(self));
        let result = work();
        FORCED.set(previous);
        result
    }

    /// Whether it has instructions that speed up products at this precision.
    pub fn speeds_up(self, precision: Precision) -> bool {
        match precision {
            Precision::F32 => false,
            Precision::Bf16 => self == Self::Avx512Bf16,
            Precision::Int16 => !matches!(self, Self::Portable | Self::NeonDot),
            Precision::Int8 => self != Self::Portable,
        }
    }

    pub(super) fn kernel(self, encoding: Encoding) -> Kernel {
        match (self, encoding) {
            #[cfg(target_arch = "x86_64")]
            (set, _) if set != Self::Portable => x86::kernel(set, encoding),
            #[cfg(target_arch = "aarch64")]
            (Self::NeonDot, Encoding::Int8) => arm::int8_kernel(),
            (_, Encoding::Bf16) => kernel!(PortableBf16, 4 x 1),
            (_, Encoding::Int16) => kernel!(PortableInt16, 4 x 1),
            (_, Encoding::Int8) => kernel!(PortableInt8, 4 x 1),
        }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Portable => "portable",
            Self::Avx2 => "AVX2",
            Self::AvxVnni => "AVX-VNNI",
            Self::Avx512 => "AVX-512",
            Self::Avx512Vnni => "AVX-512 VNNI",
            Self::Avx512Bf16 => "AVX-512 VNNI and BF16",
            Self::NeonDot => "NEON dot product",
        })
    }
}

/// A [`Dot`] named `$name`, from an expression for each method.
macro_rules! dot {
    ($name:ident: $encoding:ident in $vector:ty,
     $(start |$header:ident| $start:expr,)?
     step |$sums:ident, $left:ident, $right:ident| $step:expr,
     finish |$total:ident| $finish:expr) => {
        struct $name;

        // SAFETY: the expressions use only registers, and the trait's callers vouch for the CPU.
        #[allow(unused_unsafe, reason = "the portable expressions are safe")]
        impl Dot for $name {
            type Vector = $vector;
            const ENCODING: Encoding = Encoding::$encoding;

            $(#[inline(always)]
            unsafe fn start($header: u32) -> $vector {
                unsafe { $start }
            })?

            #[inline(always)]
            unsafe fn step($sums: $vector, $left: $vector, $right: $vector) -> $vector {
                unsafe { $step }
            }

            #[inline(always)]
            unsafe fn finish($total: $vector) -> $vector {
                unsafe { $finish }
            }
        }
    };
}

#[cfg(target_arch = "aarch64")]
#[path = "arm.rs"]
mod arm;
#[cfg(target_arch = "x86_64")]
#[path = "x86.rs"]
mod x86;

type Lanes = [u32; 16];

#[inline(always)]
fn by_lane(a: Lanes, b: Lanes, c: Lanes, combine: impl Fn(u32, u32, u32) -> u32) -> Lanes {
    std::array::from_fn(|lane| combine(a[lane], b[lane], c[lane]))
}

impl Vector for Lanes {
    const LANES: usize = 16;

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<Self>().write(self) }
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        [word; 16]
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        let float = f32::from_bits;
        by_lane(self, factor, term, |a, b, c| float(a).mul_add(float(b), float(c)).to_bits())
    }
}

#[inline(always)]
fn halves(word: u32) -> [i32; 2] {
    [i32::from(word as i16), word as i32 >> 16]
}

#[inline(always)]
fn to_floats(sums: Lanes) -> Lanes {
    sums.map(|sum| (sum as i32 as f32).to_bits())
}

dot!(PortableInt8: Int8 in Lanes,
    start |header| [(halves(header).iter().sum::<i32>() * i32::from(WEIGHT_ZERO)) as u32; 16],
    step |sums, left, right| by_lane(sums, left, right, |sum, left, right| {
        let pairs = left.to_ne_bytes().into_iter().zip(right.to_le_bytes());
        sum.wrapping_add_signed(pairs.map(|(a, b)| i32::from(a as i8) * i32::from(b)).sum())
    }),
    finish |sums| to_floats(sums));

dot!(PortableInt16: Int16 in Lanes,
    step |sums, left, right| by_lane(sums, left, right, |sum, left, right| {
        let ([a, b], [c, d]) = (halves(left), halves(right));
        sum.wrapping_add_signed(a * c).wrapping_add_signed(b * d)
    }),
    finish |sums| to_floats(sums));

dot!(PortableBf16: Bf16 in Lanes,
    step |sums, left, right| by_lane(sums, left, right, |sum, left, right| {
        let (low, high) = (|x: u32| f32::from_bits(x << 16), |x: u32| f32::from_bits(x >> 16 << 16));
        (f32::from_bits(sum) + high(left) * high(right) + low(left) * low(right)).to_bits()
    }),
    finish |sums| sums);
