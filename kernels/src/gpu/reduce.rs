//! Sums and maxima across units, in a fixed order.

use cubecl::{features::Plane, prelude::*};

use super::launch::UNITS;

/// Units that share one row of a matrix.
pub(super) const LANES: usize = 32;
/// Rows that one cube takes.
pub(super) const ROWS: usize = UNITS / LANES;

/// Whether the [`LANES`] units of a row are exactly one plane (a warp).
pub(super) fn rows_are_planes(client: &Client) -> bool {
    let hardware = &client.properties().hardware;
    client.features().plane.contains(Plane::Ops)
        && [hardware.plane_size_min, hardware.plane_size_max] == [LANES as u32; 2]
}

/// The sum, or the largest, of the values of a row's units. Every unit of the cube must call it.
#[cube]
pub(super) fn across_row(value: f32, #[comptime] largest: bool, #[comptime] planes: bool) -> f32 {
    if planes {
        if largest { plane_max(value) } else { plane_sum(value) }
    } else {
        let mut values = Shared::<[f32]>::new_slice(UNITS);
        sync_cube();
        values[UNIT_POS as usize] = value;
        sync_cube();
        let first = UNIT_POS as usize / LANES * LANES;
        let mut result = values[first];
        for lane in 1..LANES {
            result = if largest {
                max(result, values[first + lane])
            } else {
                result + values[first + lane]
            };
        }
        result
    }
}

/// The sum over the units whose positions are equal modulo `columns`, a power of two. Every unit of
/// the cube must call it.
#[cube]
pub(super) fn down_column<N: Size>(
    value: Vector<f32, N>,
    #[comptime] columns: usize,
) -> Vector<f32, N> {
    let mut values = Shared::<[Vector<f32, N>]>::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    sync_cube();
    values[unit] = value;
    #[unroll]
    for level in 1..comptime![(UNITS / columns).ilog2() as usize + 1] {
        sync_cube();
        let half = comptime![UNITS >> level];
        if unit < half {
            let other = values[unit + half];
            values[unit] += other;
        }
    }
    sync_cube();
    values[unit % columns]
}

#[cube]
pub(super) fn lane_sum<N: Size>(vector: Vector<f32, N>) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for lane in 0..N::value() {
        sum += vector.extract(lane);
    }
    sum
}
