use burn::tensor::{Tensor, TensorData};
use hanspan_kernels::{Lookup, Precision, lookup};

use crate::compare::{assert_matches, noise};

#[test]
fn lookup_matches_a_product_with_counts() {
    let repeated = [(4, 0), (0, 8), (4, 0), (2, 3), (4, 7), (0, 3)];
    for (pairs, width) in [(&repeated[..], 200), (&repeated[..], 7), (&[][..], 4)] {
        let mut counts = vec![0.0f32; 5 * 9];
        pairs.iter().for_each(|&(row, entry)| counts[(row * 9 + entry) as usize] += 1.0);
        assert_matches(
            &format!("{pairs:?}"),
            [noise([9, width], 1.0, 1)],
            Precision::F32,
            |[table]| lookup(table, &Lookup::from_pairs(5, pairs)),
            |[table]| {
                Tensor::from_data(TensorData::new(counts.clone(), [5, 9]), &table.device())
                    .matmul(table)
            },
        );
    }
}
