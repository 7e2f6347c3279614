//! Two ways to multiply square fragments of bfloat16 on a plane's matrix units.

use cubecl::{
    cmma::{self, Matrix, MatrixIdent, MatrixLayout, MmaDefinition},
    prelude::*,
};
use half::bf16;

/// The side of a fragment.
pub(super) const SIDE: usize = 16;

#[cube]
pub(super) trait Fragments: 'static + Send + Sync {
    type Operand: CubeType;
    type Sum: CubeType;

    fn zero() -> Self::Sum;

    /// The fragment at `start` of `shared`, whose stored rows are `pitch` numbers apart.
    fn load<N: Size>(
        shared: &[Vector<bf16, N>],
        start: usize,
        #[comptime] pitch: usize,
        #[comptime] depth_is_across: bool,
        #[comptime] side: MatrixIdent,
    ) -> Self::Operand;

    fn multiply_add(a: &Self::Operand, b: &Self::Operand, sum: &mut Self::Sum);

    /// Writes the sums row after row.
    fn store(sum: &Self::Sum, shared: &mut [f32]);
}

/// Cooperative matrices, which every interface with matrix units has.
pub(super) struct Cooperative;

#[cube]
impl Fragments for Cooperative {
    type Operand = Matrix<bf16>;
    type Sum = Matrix<f32>;

    fn zero() -> Matrix<f32> {
        Matrix::<f32>::from_value(
            MatrixIdent::Accumulator,
            SIDE,
            SIDE,
            SIDE,
            MatrixLayout::Undefined,
            0.0f32,
        )
    }

    fn load<N: Size>(
        shared: &[Vector<bf16, N>],
        start: usize,
        #[comptime] pitch: usize,
        #[comptime] depth_is_across: bool,
        #[comptime] side: MatrixIdent,
    ) -> Matrix<bf16> {
        let layout = comptime![match depth_is_across == (side == MatrixIdent::A) {
            true => MatrixLayout::RowMajor,
            false => MatrixLayout::ColMajor,
        }];
        // SAFETY: it is loaded at once.
        let mut matrix = unsafe { Matrix::<bf16>::uninitialized(side, SIDE, SIDE, SIDE, layout) };
        cmma::load(&mut matrix, &shared[start / N::value()..shared.len()], comptime![pitch as u32]);
        matrix
    }

    fn multiply_add(a: &Matrix<bf16>, b: &Matrix<bf16>, sum: &mut Matrix<f32>) {
        cmma::execute(a, b, &*sum, &*sum);
    }

    fn store(sum: &Matrix<f32>, shared: &mut [f32]) {
        cmma::store(shared, sum, comptime![SIDE as u32], MatrixLayout::RowMajor);
    }
}

/// NVIDIA's `ldmatrix` and `mma`. NVRTC compiles cooperative loads of bfloat16 to slow generic ones.
///
/// A fragment is four 8-by-8 quarters, and a unit holds two neighbouring numbers of each. One `mma`
/// makes the left or the right half of the sums.
pub(super) struct Registers;

type Pair = Const<2>;

#[derive(CubeType)]
pub(super) struct Halves {
    left: Array<Vector<f32, Pair>>,
    right: Array<Vector<f32, Pair>>,
}

#[cube]
fn definition() -> MmaDefinition<bf16, bf16, f32> {
    MmaDefinition::<bf16, bf16, f32>::new(SIDE, 8usize, SIDE)
}

#[cube]
fn two<E: Scalar>(first: Vector<E, Pair>, second: Vector<E, Pair>) -> Array<Vector<E, Pair>> {
    let mut array = Array::<Vector<E, Pair>>::new(2usize);
    array[0] = first;
    array[1] = second;
    array
}

#[cube]
impl Fragments for Registers {
    type Operand = Array<Vector<bf16, Pair>>;
    type Sum = Halves;

    fn zero() -> Halves {
        let zero = Vector::<f32, Pair>::new(0.0f32);
        Halves { left: two(zero, zero), right: two(zero, zero) }
    }

    fn load<N: Size>(
        shared: &[Vector<bf16, N>],
        start: usize,
        #[comptime] pitch: usize,
        #[comptime] depth_is_across: bool,
        #[comptime] side: MatrixIdent,
    ) -> Array<Vector<bf16, Pair>> {
        // Each eight units point at the rows of one quarter. The quarters go down the lines first.
        let lane = UNIT_POS_PLANE as usize;
        let line = lane / 8 % 2 * 8;
        let step = lane / 16 * 8;
        let row = lane % 8 + if depth_is_across { line } else { step };
        let first = (start + row * pitch + if depth_is_across { step } else { line }) / N::value();
        definition().load_matrix::<_, Pair>(
            &shared[first..shared.len()],
            side,
            4usize,
            !depth_is_across,
        )
    }

    fn multiply_add(
        a: &Array<Vector<bf16, Pair>>,
        b: &Array<Vector<bf16, Pair>>,
        sum: &mut Halves,
    ) {
        definition().execute_inplace(a, &two(b[0], b[2]), &mut sum.left);
        definition().execute_inplace(a, &two(b[1], b[3]), &mut sum.right);
    }

    fn store(sum: &Halves, shared: &mut [f32]) {
        let lane = UNIT_POS_PLANE as usize;
        #[unroll]
        for index in 0..8usize {
            let pair = if index < 4 { sum.left[index / 2 % 2] } else { sum.right[index / 2 % 2] };
            let place =
                (lane / 4 + index / 2 % 2 * 8) * SIDE + index / 4 * 8 + lane % 4 * 2 + index % 2;
            shared[place] = pair.extract(index % 2);
        }
    }
}
