use hanspan_kernels::{Precision, broadcast_add, broadcast_mul, sum_columns};

use crate::compare::{assert_matches, noise};

#[test]
fn broadcasting_and_row_sums_match_burns_own() {
    for small in [[1, 1], [1, 70], [333, 1], [333, 70]] {
        assert_matches(
            &format!("{small:?}"),
            [noise([333, 70], 1.0, 1), noise(small, 1.0, 2), noise(small, 1.0, 3)],
            Precision::F32,
            |[x, factors, terms]| sum_columns(broadcast_add(broadcast_mul(x, factors), terms)),
            |[x, factors, terms]| (x * factors + terms).sum_dim(1),
        );
    }
}
