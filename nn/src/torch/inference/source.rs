//! The text of the kernel for one architecture.

use crate::architecture::{Activation, Architecture};
use crate::native::elementary::{TANH_ABOVE, TANH_BELOW, TANH_BOUND};
use crate::native::product::DEPTH;

pub(super) const THREADS_PER_BLOCK: usize = 256;

/// The native back end sums a product of one or two terms in another way, which the kernel lacks.
pub(super) fn has_native_bits(architecture: &Architecture) -> bool {
    let mut depths = architecture.hidden.iter().chain([&architecture.inputs]);
    depths.all(|depth| !matches!(depth % DEPTH, 1 | 2))
}

fn widest(architecture: &Architecture) -> usize {
    architecture.hidden.iter().fold(architecture.inputs, |widest, &width| widest.max(width))
}

/// A block holds the inputs and the outputs of one layer.
pub(super) fn shared_bytes(architecture: &Architecture, rows_per_block: usize) -> usize {
    2 * widest(architecture) * rows_per_block * size_of::<f32>()
}

pub(super) fn text(architecture: &Architecture, rows_per_block: usize) -> String {
    // Rust prints the shortest digits that read back as the same number.
    let floats =
        |numbers: &[f32]| Vec::from_iter(numbers.iter().map(|x| format!("{x:e}f"))).join(",");
    let definitions = [
        ("THREADS", THREADS_PER_BLOCK.to_string()),
        ("ROWS", rows_per_block.to_string()),
        ("DEPTH", DEPTH.to_string()),
        ("INPUTS", architecture.inputs.to_string()),
        ("HIDDEN", Vec::from_iter(architecture.hidden.iter().map(usize::to_string)).join(",")),
        ("WIDEST", widest(architecture).to_string()),
        ("OUTPUTS", architecture.outputs.to_string()),
        ("ROW_WIDTH", architecture.width().to_string()),
        ("IS_TANH", (architecture.activation == Activation::Tanh).to_string()),
        ("TANH_BOUND", floats(&[TANH_BOUND])),
        ("TANH_ABOVE", floats(&TANH_ABOVE)),
        ("TANH_BELOW", floats(&TANH_BELOW)),
    ];
    let lines = definitions.map(|(name, value)| format!("#define {name} {value}\n"));
    lines.concat() + include_str!("predict.cu")
}
