//! Narrow dot products on x86-64.

use std::{
    arch::{is_x86_feature_detected as has, x86_64::*},
    mem::transmute,
};

use super::{Band, Dot, Encoding, InstructionSet, Kernel, Vector, WEIGHT_ZERO, kernel, multiply};

pub(super) fn available() -> impl Iterator<Item = InstructionSet> {
    let avx2 = has!("avx2") && has!("fma");
    let avx512 = has!("avx512f") && has!("avx512bw");
    let vnni = avx512 && has!("avx512vnni");
    [
        avx2.then_some(InstructionSet::Avx2),
        (avx2 && has!("avxvnni")).then_some(InstructionSet::AvxVnni),
        avx512.then_some(InstructionSet::Avx512),
        vnni.then_some(InstructionSet::Avx512Vnni),
        (vnni && has!("avx512bf16")).then_some(InstructionSet::Avx512Bf16),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn kernel(set: InstructionSet, encoding: Encoding) -> Kernel {
    use Encoding::{Bf16, Int8, Int16};
    use InstructionSet::{Avx2, Avx512, Avx512Bf16, AvxVnni};
    match (set, encoding) {
        (Avx2, Int8) => kernel!(Avx2Int8, 6 x 2, "avx2,fma"),
        (Avx2, Int16) => kernel!(Avx2Int16, 6 x 2, "avx2,fma"),
        (AvxVnni, Int8) => kernel!(AvxVnniInt8, 6 x 2, "avx2,fma,avxvnni"),
        (AvxVnni, Int16) => kernel!(AvxVnniInt16, 6 x 2, "avx2,fma,avxvnni"),
        (Avx2 | AvxVnni, Bf16) => kernel!(Avx2Bf16, 4 x 2, "avx2,fma"),
        (Avx512, Int8) => kernel!(Avx512Int8, 8 x 3, "avx512f,avx512bw"),
        (Avx512, Int16) => kernel!(Avx512Int16, 8 x 3, "avx512f,avx512bw"),
        (_, Int8) => kernel!(VnniInt8, 8 x 3, "avx512f,avx512bw,avx512vnni"),
        (_, Int16) => kernel!(VnniInt16, 8 x 3, "avx512f,avx512bw,avx512vnni"),
        (Avx512Bf16, Bf16) => kernel!(NativeBf16, 8 x 3, "avx512f,avx512bw,avx512bf16"),
        (_, Bf16) => kernel!(Avx512Bf16Widened, 6 x 3, "avx512f,avx512bw"),
    }
}

macro_rules! vector {
    ($vector:ty, $floats:ty, $lanes:literal, $splat:ident, $mul_add:ident) => {
        // SAFETY: the trait's callers vouch for the CPU and the pointers; any bits are a vector.
        impl Vector for $vector {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn load(from: *const u32) -> Self {
                unsafe { from.cast::<Self>().read_unaligned() }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut u32) {
                unsafe { to.cast::<Self>().write_unaligned(self) }
            }

            #[inline(always)]
            unsafe fn splat(word: u32) -> Self {
                unsafe { $splat(word as i32) }
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                unsafe {
                    let [a, b, c] = transmute::<[Self; 3], [$floats; 3]>([self, factor, term]);
                    transmute::<$floats, Self>($mul_add(a, b, c))
                }
            }

            #[inline(always)]
            unsafe fn prefetch(address: *const u32) {
                unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
            }
        }
    };
}

vector!(__m256i, __m256, 8, _mm256_set1_epi32, _mm256_fmadd_ps);
vector!(__m512i, __m512, 16, _mm512_set1_epi32, _mm512_fmadd_ps);

/// Keeps the high bfloat16 of a word, as an f32.
const HIGH: u32 = 0xffff_0000;

// The 16-bit sums wrap on the way, but end within range, so they end right.
dot!(Avx2Int8: Int8 in __m256i,
    start |header| _mm256_mullo_epi16(Vector::splat(header), _mm256_set1_epi16(WEIGHT_ZERO)),
    step |sums, left, right| _mm256_add_epi16(sums, _mm256_maddubs_epi16(right, left)),
    finish |sums| Avx2Int16::finish(_mm256_madd_epi16(sums, _mm256_set1_epi16(1))));

dot!(Avx2Int16: Int16 in __m256i,
    step |sums, left, right| _mm256_add_epi32(sums, _mm256_madd_epi16(left, right)),
    finish |sums| _mm256_castps_si256(_mm256_cvtepi32_ps(sums)));

dot!(Avx2Bf16: Bf16 in __m256i,
    step |sums, left, right| {
        let high = Vector::splat(HIGH);
        let sums = _mm256_and_si256(left, high).mul_add(_mm256_and_si256(right, high), sums);
        _mm256_slli_epi32::<16>(left).mul_add(_mm256_slli_epi32::<16>(right), sums)
    },
    finish |sums| sums);

dot!(AvxVnniInt8: Int8 in __m256i,
    start |header| _mm256_madd_epi16(Vector::splat(header), _mm256_set1_epi16(WEIGHT_ZERO)),
    step |sums, left, right| _mm256_dpbusd_avx_epi32(sums, right, left),
    finish |sums| Avx2Int16::finish(sums));

dot!(AvxVnniInt16: Int16 in __m256i,
    step |sums, left, right| _mm256_dpwssd_avx_epi32(sums, left, right),
    finish |sums| Avx2Int16::finish(sums));

dot!(Avx512Int8: Int8 in __m512i,
    start |header| _mm512_mullo_epi16(Vector::splat(header), _mm512_set1_epi16(WEIGHT_ZERO)),
    step |sums, left, right| _mm512_add_epi16(sums, _mm512_maddubs_epi16(right, left)),
    finish |sums| Avx512Int16::finish(_mm512_madd_epi16(sums, _mm512_set1_epi16(1))));

dot!(Avx512Int16: Int16 in __m512i,
    step |sums, left, right| _mm512_add_epi32(sums, _mm512_madd_epi16(left, right)),
    finish |sums| _mm512_castps_si512(_mm512_cvtepi32_ps(sums)));

dot!(Avx512Bf16Widened: Bf16 in __m512i,
    step |sums, left, right| {
        let high = Vector::splat(HIGH);
        let sums = _mm512_and_si512(left, high).mul_add(_mm512_and_si512(right, high), sums);
        _mm512_slli_epi32::<16>(left).mul_add(_mm512_slli_epi32::<16>(right), sums)
    },
    finish |sums| sums);

dot!(VnniInt8: Int8 in __m512i,
    start |header| _mm512_madd_epi16(Vector::splat(header), _mm512_set1_epi16(WEIGHT_ZERO)),
    step |sums, left, right| _mm512_dpbusd_epi32(sums, right, left),
    finish |sums| Avx512Int16::finish(sums));

dot!(VnniInt16: Int16 in __m512i,
    step |sums, left, right| _mm512_dpwssd_epi32(sums, left, right),
    finish |sums| Avx512Int16::finish(sums));

dot!(NativeBf16: Bf16 in __m512i,
    step |sums, left, right| {
        let [left, right] = transmute::<[__m512i; 2], [__m512bh; 2]>([left, right]);
        _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sums), left, right))
    },
    finish |sums| sums);
