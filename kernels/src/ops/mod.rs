//! Each operation: its public function, its backward pass, and the body that a backend supplies.

pub(crate) mod adam;
pub(crate) mod attention;
pub(crate) mod broadcast;
pub(crate) mod crf;
pub(crate) mod dropout;
pub(crate) mod linear;
pub(crate) mod lookup;
pub(crate) mod lstm;
pub(crate) mod norm;

/// A backend with a body for every differentiable operation.
pub(crate) trait Bodies:
    attention::Body
    + broadcast::Body
    + crf::Body
    + dropout::Body
    + linear::Body
    + lookup::Body
    + lstm::Body
    + norm::Body
{
}
